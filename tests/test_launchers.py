"""The command itself, alone and under mpiexec."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import polars as pl
import psutil
import pytest
import soundfile

from spkrec_mpi.parallel.local import local_workers
from tests.running import PROGRAMS, STEPS, command, read_list, run, score_files, scores, spkrec

LAUNCHERS = {"local": (["-j", 2], None), **{f"{n} ranks": ([], n) for n in (1, 2, 3, 5, 32)}}
LONG = "ubm.iterations=100"


@pytest.fixture(scope="module")
def long_run(small_job, tmp_path_factory):
    run(small_job, out := tmp_path_factory.mktemp("long"), LONG)
    return score_files(out)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_every_launcher_gives_the_same_bytes(small_job, reference, tmp_path, launcher):
    options, ranks = LAUNCHERS[launcher]
    done = spkrec("run", small_job, "--out", tmp_path, *options, ranks=ranks)
    assert done.returncode == 0, done.stderr
    assert score_files(tmp_path) == score_files(reference)
    assert done.stdout.count("EER %") == 1 and "\x1b" not in done.stderr
    assert "instruction set" in (tmp_path / "run.log").read_text()


def test_local_workers_carry_large_arrays_and_tell_where_an_error_arose():
    arrays = list(np.random.default_rng(0).random((3, 2_000_000)))
    with local_workers(2, "spkrec_mpi") as workers:
        assert np.array_equal(workers.map(np.negative, arrays), np.negative(arrays))
        with pytest.raises(ValueError, match=r"On process \d+:\nTraceback"):
            workers.map(int, ["one"])
        assert workers.map(int, "12") == [1, 2]


def test_a_second_run_computes_nothing(small_job, reference, tmp_path):
    done = spkrec("run", small_job, "--out", tmp_path, "--store", reference / "store", ranks=5)
    assert "0 tasks to run" in done.stderr and "of work" not in done.stderr
    assert score_files(tmp_path) == score_files(reference)


@pytest.mark.parametrize("launcher", ["local", "3 ranks"])
def test_a_workers_fault_ends_all_with_one_message(job, corpus, reference, tmp_path, launcher):
    options, ranks = LAUNCHERS[launcher]
    path = corpus / "audio/synthetic020/day1/synthetic020-1-0.wav"
    good = path.read_bytes()
    soundfile.write(path, np.zeros(24_000), 8000)
    done = spkrec("run", job, "--out", out := tmp_path / "out", *options, ranks=ranks)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.count("error") == done.stderr.count("0.00 s of speech") == 1
    path.write_bytes(good)
    done = spkrec("run", job, "--out", out, *options, ranks=ranks)
    assert done.returncode == 0 and score_files(out) == score_files(reference)
    tasks = read_list(out / "trace.tsv").filter(pl.col("run") == pl.col("run").last())["task"]
    assert tasks.str.starts_with("features/").sum() == 1


@pytest.mark.parametrize("launcher", ["local", "3 ranks"])
@pytest.mark.parametrize("blow", ["kill a worker", "kill the master", "Ctrl-C", "SIGUSR1"])
def test_a_stopped_run_leaves_no_process_and_resumes(small_job, long_run, tmp_path, launcher, blow):
    options, ranks = LAUNCHERS[launcher]
    words = ["run", small_job, "--out", tmp_path, "--set", LONG, *options]
    started = psutil.Popen(command(*words, ranks=ranks), stderr=subprocess.PIPE, process_group=0)
    while not list(tmp_path.glob("store/ubm_update/*.h5")):
        assert started.poll() is None
        time.sleep(0.005)
    family = [started, *started.children(recursive=True)]
    if ranks:
        by_rank = {one.environ().get("PMI_RANK"): one for one in family}
        master, worker = by_rank["0"], by_rank["2"]
    else:
        master, worker = started, next(one for one in family if "spawn_main" in str(one.cmdline()))
    if blow == "Ctrl-C":
        os.killpg(started.pid, signal.SIGINT)
    elif blow == "SIGUSR1":
        os.killpg(started.pid, signal.SIGUSR1)
    else:
        (master if blow == "kill the master" else worker).kill()
    # The pipe closes only when every process that shares it has ended.
    _, messages = started.communicate(timeout=30)
    assert started.returncode != 0 and b"Traceback" not in messages
    assert not (tmp_path / "metrics.json").exists()
    if blow == "SIGUSR1":
        assert started.returncode == 75 and messages.count(b"stopped on SIGUSR1") == 1
        assert not list(tmp_path.glob("store/*/.*"))
    made = {path: path.stat().st_ino for path in tmp_path.glob("store/ubm_*/[!.]*.h5")}
    assert spkrec(*words, ranks=ranks and ranks - 1).returncode == 0
    assert made == {path: path.stat().st_ino for path in made}
    assert score_files(tmp_path) == long_run


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_terminal_gets_progress_bars(small_job, tmp_path, ranks):
    screen, terminal = pty.openpty()
    words, shown = command("run", small_job, "--out", tmp_path, ranks=ranks), b""
    with subprocess.Popen(words, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
    assert b"all tasks" in shown


def test_no_mpi_library_is_needed_without_a_launcher(small_job, reference, tmp_path):
    bare = os.environ | {"MPI4PY_LIBMPI": str(tmp_path / "absent.so")}
    assert spkrec("run", small_job, "--out", tmp_path, env=bare).returncode == 0
    assert score_files(tmp_path) == score_files(reference)
    done = spkrec("run", small_job, "--out", tmp_path, env=bare | {"PMI_SIZE": "2"})
    assert done.returncode == 1 and "spkrec-mpi[mpich]" in done.stderr


def test_a_foreign_launcher_is_refused(small_job, tmp_path):
    foreign = os.environ | {"SLURM_STEP_NUM_TASKS": "4"}
    done = spkrec("run", small_job, "--out", tmp_path / "out", env=foreign)
    assert done.returncode == 1 and "--mpi=pmi2" in done.stderr and not (tmp_path / "out").exists()


def test_another_instruction_set_agrees_to_rounding(small_job, reference, tmp_path):
    done = spkrec(
        "run", small_job, "--out", tmp_path, ranks=2, env=os.environ | {"SPKREC_ISA": "portable"}
    )
    assert "instruction set portable" in done.stderr
    assert scores(tmp_path, "eval/gmm") == pytest.approx(scores(reference, "eval/gmm"), abs=1e-3)


def test_the_demo_says_that_it_is_synthetic(tmp_path):
    small = ["--set", "synthetic={background_speakers=12, test_speakers=8}"]
    assert "to run" in spkrec("run", "demo", *small, "--dry-run", cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())
    assert "Results on synthetic voices" in spkrec("run", "demo", *small, cwd=tmp_path).stdout
    summary = json.loads((tmp_path / "runs/demo/metrics.json").read_text())
    assert summary["sets"]["eval"]["fusion"]["eer"] < 0.35


def test_a_failure_of_mpi_is_one_message():
    code = "from mpi4py import MPI; from spkrec_mpi.parallel.launch import launch; "
    code += f"launch(lambda _: MPI.COMM_WORLD.send(None, 99), {STEPS!r})"
    words = [PROGRAMS / "mpiexec", "-n", "2", sys.executable, "-c", code]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert done.returncode and "Traceback" not in done.stderr
    assert "rank 0 lost touch with another" in done.stderr
