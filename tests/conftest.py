import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from spkrec_mpi.data.synthetic import Synthetic, write_corpus
from spkrec_mpi.kernels import simd, sklr  # noqa: F401 - with its BLAS
from tests.running import SMALL_JOB, run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    threadpool_limits(1)  # tests run side by side
    # Ranks that share pytest's temporary root race to tidy it when they finish together.
    if config.getoption("--only-mpi") or config.getoption("--with-mpi"):
        own = tempfile.TemporaryDirectory()
        config.add_cleanup(own.cleanup)
        config.option.basetemp = own.name


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("SPKREC_TEST_DATA")):
        pytest.skip("SPKREC_TEST_DATA does not name the folder of real data")
    return Path(folder).absolute()


@pytest.fixture(params=simd.instruction_sets())
def instruction_set(request):
    simd.use_instruction_set(request.param)
    yield
    simd.use_instruction_set(simd.instruction_sets()[0])


@pytest.fixture(scope="session")
def small_job(tmp_path_factory):
    """A job file beside its corpus. Tests that change either take `job` instead."""
    folder = tmp_path_factory.mktemp("small")
    size = Synthetic(background_speakers=12, test_speakers=6, sessions=2, files=2, seconds=3)
    write_corpus(size, 0, folder / "corpus")
    (folder / "job.toml").write_text(SMALL_JOB)
    return folder / "job.toml"


@pytest.fixture
def job(small_job, tmp_path):
    return shutil.copytree(small_job.parent, tmp_path / "own") / "job.toml"


@pytest.fixture
def corpus(job):
    return job.parent / "corpus"


@pytest.fixture(scope="session")
def reference(small_job, tmp_path_factory):
    """The folder of an undisturbed run in one process."""
    out = tmp_path_factory.mktemp("reference")
    run(small_job, out)
    return out
