"""The demo job on three hosts, through SLURM and through a hostfile."""

import shutil
import subprocess

import pytest

from benchmarks import testbed
from benchmarks.faults import Campaign
from benchmarks.testbed import CHECKOUT, HOSTS, OPEN_MPI, ORDINARY_USER
from tests.running import read_list, score_files, spkrec

pytestmark = pytest.mark.skipif(bool(testbed.obstacle()), reason=str(testbed.obstacle()))

LIBRARIES = {"MPICH": {}, "Open MPI": OPEN_MPI}
THREE_NODES = "--nodes=3", "--ntasks=3"


@pytest.fixture(scope="module")
def cluster():
    with testbed.started() as started:
        yield started


@pytest.fixture(scope="module")
def local_demo(tmp_path_factory):
    spkrec("run", "demo", "--out", out := tmp_path_factory.mktemp("demo"), check=True)
    return score_files(out)


def sbatch(cluster, *words, user=(), env={}):  # noqa: B006
    """Waits for the end, and gives the job's state and log."""
    job = cluster.output(*user, "sbatch", "--parsable", *words, env=env)
    ended = {"COMPLETED", "FAILED"}
    testbed.until(lambda: set(cluster.state(job).split()) <= ended, 300)
    logs = cluster.home.glob(f"spkrec-{job}[.-]*log")
    return set(cluster.state(job).split()), "".join(log.read_text() for log in logs)


def ran_on_every_host(out):
    return set(read_list(out / "trace.tsv")["host"]) == set(HOSTS)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_hostfile(cluster, local_demo, library):
    out = cluster.home / f"hostfile-{library[0]}"
    words = cluster.mpiexec(library, "run", "demo", "--out", out)
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and library in done.stderr, done.stderr
    assert score_files(out) == local_demo and ran_on_every_host(out)


@pytest.mark.parametrize(("library", "user"), [("MPICH", ()), ("Open MPI", ORDINARY_USER)])
def test_sbatch(cluster, local_demo, library, user):
    if subprocess.run(cluster.on(HOSTS[0], *user, "spkrec", "--version")).returncode:
        pytest.skip("an ordinary user cannot read this installation")
    out, script = cluster.home / f"sbatch-{library[0]}", CHECKOUT / "cluster/run.sbatch"
    words = *THREE_NODES, script, "demo", "--out", out
    state, log = sbatch(cluster, *words, user=user, env=LIBRARIES[library])
    assert state == {"COMPLETED"} and library in log, log
    assert score_files(out) == local_demo and ran_on_every_host(out)
    assert (out / "metrics.json").owner() == ("nobody" if user else "root")


def test_a_sweep_shares_its_store(cluster, small_job, reference):
    job = shutil.copytree(small_job.parent, cluster.home / "small") / "job.toml"
    words = CHECKOUT / "cluster/sweep.sbatch", "sweep", "systems.gmm.top = 3", "seed=0", "--", job
    state, log = sbatch(cluster, "--array=1-2", "--ntasks=2", *words)
    assert state == {"COMPLETED"}, log
    first, second = (score_files(cluster.home / "sweep" / number) for number in "12")
    assert first != second == score_files(reference)
    features = (
        len(list(one.glob("store/features/*"))) for one in (cluster.home / "sweep", reference)
    )
    assert len(set(features)) == 1
    state, log = sbatch(cluster, "--array=3", *words)
    assert state == {"FAILED"} and "--array=1-2" in log


def test_a_warning_requeues_only_its_own_element_of_a_sweep(cluster, small_job):
    slow = "--", small_job, "--set", "ubm.iterations=200", "--set", "shard_seconds=3"
    script = CHECKOUT / "cluster/sweep.sbatch"
    words = "--array=1-2", "--ntasks=1", script, "warned", "seed=1", "seed=2", *slow
    job = cluster.output("sbatch", "--parsable", *words)
    testbed.until(lambda: len(list(cluster.home.glob("warned/*/trace.tsv"))) == 2, 60)
    cluster.output("scancel", "--batch", "--signal=USR1", f"{job}_2")
    testbed.until(lambda: cluster.state(f"{job}_2") == "PENDING", 60)
    first, second = ((cluster.home / f"spkrec-{job}-{at}.log").read_text() for at in (1, 2))
    assert "stopped on SIGUSR1" in second and "SIGUSR1" not in first
    assert cluster.state(f"{job}_1") in ("RUNNING", "COMPLETED")
    cluster.output("scancel", job)


@pytest.mark.parametrize(
    ("launcher", "library"), [(["srun", *THREE_NODES], "MPICH"), (["mpiexec", "-n", 3], "Open MPI")]
)
def test_a_launcher_that_does_not_fit_is_refused(cluster, launcher, library):
    words = *launcher, "spkrec", "run", "demo", "--out", "refused"
    done = subprocess.run(
        cluster.on(HOSTS[0], *words, env=LIBRARIES[library]), capture_output=True, timeout=60
    )
    assert done.returncode and not (cluster.home / "refused").exists()
    assert done.stderr.count(b"srun --mpi=pmi2") == 1, done.stderr.decode()


def test_a_full_disk_and_a_silent_host_end_a_run_that_then_resumes(cluster):
    """The lost node comes last, since its SLURM daemon does not return."""
    campaign = Campaign(cluster, seed=1)
    campaign.full_disk()
    campaign.lost_node("MPICH", silent=True)
    assert sum(map(len, campaign.endings.values())) == 5
