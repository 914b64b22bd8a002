"""Run on every rank: mpiexec -n 3 python -m mpi4py -m pytest -x --with-mpi tests/test_ranks.py"""

import os

import pytest

from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment.run import Run
from spkrec_mpi.parallel.launch import launch
from tests.running import STEPS, score_files

pytestmark = pytest.mark.mpi


def process_id(_):
    return os.getpid()


def refuse(value):
    raise UserError(f"refused {value}")


def test_ranks_give_the_bytes_of_one_process(small_job, reference, tmp_path):
    def master(workers):
        Run(small_job, out=tmp_path).execute(workers)
        assert score_files(tmp_path) == score_files(reference)

    assert launch(master, STEPS) == 0


@pytest.mark.mpi(min_size=2)
def test_other_ranks_do_the_work_and_large_messages_pass():
    def master(workers):
        assert set(workers.map(process_id, range(50))) - {os.getpid()}
        assert workers.map(len, [bytes(10**7)] * 4) == [10**7] * 4

    assert launch(master, STEPS) == 0


def test_a_fault_gives_every_rank_a_failing_status():
    assert launch(lambda workers: workers.map(refuse, range(5)), STEPS) == 1
