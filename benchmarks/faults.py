"""A seeded campaign of faults. Each must end a run within 30 s, and spoil no resumed one."""

import argparse
import json
import random
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import count
from pathlib import Path
from signal import SIGKILL, SIGSTOP

import psutil

from benchmarks import testbed
from benchmarks.tables import print_header, print_row
from benchmarks.testbed import CHECKOUT, HOSTS, PROGRAMS, Testbed, until
from spkrec_mpi.data.synthetic import Synthetic, write_corpus

LIMIT = 30  # seconds
JOB = "corpus = 'corpus'\nshard_seconds = 30\nubm.components = 32\nreport.page = false\n"
LAUNCHERS = ("-j 2", "mpiexec", "MPICH", "Open MPI", "srun")
VICTIMS = ("a worker", "the master", "the whole job")
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK")


class Campaign:
    def __init__(self, hosts: Testbed, seed: int) -> None:
        self._hosts, self._random, self._numbers = hosts, random.Random(seed), count()
        self._job, self._log = hosts.home / "job.toml", hosts.home / "last.log"
        size = Synthetic(background_speakers=20, test_speakers=8, sessions=2, files=3, seconds=3)
        write_corpus(size, 0, hosts.home / "corpus")
        self._job.write_text(JOB)
        self._finish("-j 2", out := self._new_folder())
        self._untouched = _results(out)
        self._usual_seconds = cache(lambda launcher: self._resume(launcher, self._new_folder()))
        self.endings: dict[str, list[float]] = defaultdict(list)  # seconds from each fault

    def kills(self, wanted: int) -> None:
        """Half the runs are hit again as they resume, under any launcher."""
        while sum(len(self.endings[f"kill -9 of {victim}"]) for victim in VICTIMS) < wanted:
            out = self._new_folder()
            for _ in range(self._random.choice([1, 2])):
                self._kill(self._random.choice(LAUNCHERS), self._random.choice(VICTIMS), out)
            self._resume(self._random.choice(LAUNCHERS), out)

    def lost_node(self, launcher: str, silent: bool) -> None:
        """From a `silent` one, as in a power cut, not even the closing of its sockets comes."""
        out, lost = self._new_folder(), HOSTS[-1]
        run = self._start(launcher, out)
        until(lambda: list(out.glob("store/features/*.h5")), 60)
        self._hosts.link(lost, "down" if silent else "up")
        _send(SIGSTOP if silent else SIGKILL, processes := self._hosts.processes(lost))
        try:
            fault = f"a {'silent' if silent else 'crashed'} node, under {launcher}"
            assert self._ends(fault, run), "it ended with status 0"
        finally:
            _send(SIGKILL, processes)
            self._hosts.link(lost, "up")
        self._resume("mpiexec", out)

    def full_disk(self) -> None:
        with _small_disk(self._hosts.home / "disk") as (out, resize):
            for launcher in ("-j 2", "mpiexec") * 2:
                resize(psutil.disk_usage(str(out)).used + self._random.randrange(10**5, 2 * 10**6))
                assert self._ends("a full disk", self._start(launcher, out)), "it had room"
                assert "make room" in (log := self._log.read_text()) and "Traceback" not in log
            resize(10**9)
            self._resume("mpiexec", out)

    def damage(self, kind: str) -> None:
        """Whatever was made from the shard is removed, so that it is needed again."""
        self._finish("-j 2", out := self._new_folder())
        for step in ("features", "models", "views"):
            path = self._random.choice(sorted(out.glob(f"store/{step}/*.h5")))
            content = bytearray(path.read_bytes())
            at = self._random.randrange(len(content) // 2, len(content) * 3 // 4)
            content[at:] = b"" if kind == "cut" else bytes([content[at] ^ 1]) + content[at + 1 :]
            path.write_bytes(content)
        for path in out.glob("store/*/*.h5"):
            if path.parent.name not in ("features", "models", "views"):
                path.unlink()
        self._resume("mpiexec", out)
        assert "is damaged" in self._log.read_text()
        self.endings[f"a {kind} shard, mended in the same run"].append(0)

    def time_limit(self) -> None:
        """With a limit of one minute SLURM's warning comes soon; the second start has more."""
        ubm = "ubm={iterations=200, components=512, per_speaker=99}"
        out, slow = self._new_folder(), ["--set", ubm, "--set", "shard_seconds=3"]
        self._finish("-j 2", alone := self._new_folder(), *slow)
        script = CHECKOUT / "cluster/run.sbatch"
        self._hosts.output("scancel", "--partition=all")
        words = "sbatch", "--parsable", "--nodes=3", "--ntasks=3", "--time=1", script
        job = self._hosts.output(*words, self._job, "--out", out, *slow)
        log = self._hosts.home / f"spkrec-{job}.log"
        until(lambda: log.exists() and "time limit is near" in log.read_text(), 90)
        stopped = time.monotonic()
        until(lambda: self._hosts.state(job) == "PENDING", LIMIT)
        self.endings["a time limit, requeued"].append(time.monotonic() - stopped)
        self._hosts.output("scontrol", "update", f"JobId={job}", "TimeLimit=30")
        until(lambda: self._hosts.state(job) == "COMPLETED", 600)
        assert _results(out) == _results(alone)
        assert (out / "trace.tsv").read_text().count("\tubm_start/") == 1

    def _kill(self, launcher: str, victim: str, out: Path) -> None:
        moment = self._random.uniform(0, self._usual_seconds(launcher))
        run = self._start(launcher, out)
        time.sleep(moment)
        while run.poll() is None and not (chosen := self._victims(launcher, victim, run, out)):
            time.sleep(0.02)
        if run.poll() is None:
            _send(SIGKILL, [one.pid for one in chosen])
        if not self._ends(f"kill -9 of {victim}", run):  # the blow came too late
            assert _results(out) == self._untouched
        until(lambda: not self._family(run, out), LIMIT)

    def _victims(
        self, launcher: str, victim: str, run: psutil.Popen, out: Path
    ) -> list[psutil.Process]:
        family, found = self._family(run, out), []
        if victim == "the whole job":
            return family
        for process in family:
            with suppress(psutil.Error):
                if launcher == "-j 2":
                    rank = "0" if process == run else "1" * ("spawn_main" in str(process.cmdline()))
                else:
                    rank = next(filter(None, map(process.environ().get, RANK_VARIABLES)), "")
                found += [process] * (bool(rank) and (rank == "0") == (victim == "the master"))
        return self._random.sample(found, min(len(found), 1))

    def _family(self, run: psutil.Popen, out: Path) -> list[psutil.Process]:
        """Its own descendants, and what the hosts' daemons have started for it."""
        ids = {pid for host in HOSTS for pid in self._hosts.processes(host)}
        family = []
        with suppress(psutil.Error):
            family += [run, *run.children(recursive=True)] if run.poll() is None else []
        for pid in ids:
            with suppress(psutil.Error):
                family += [one := psutil.Process(pid)] * (str(out) in one.cmdline())
        return family

    def _ends(self, fault: str, run: psutil.Popen) -> int:
        start = time.monotonic()
        if status := run.wait(LIMIT):
            self.endings[fault].append(time.monotonic() - start)
        return status

    def _resume(self, launcher: str, out: Path) -> float:
        seconds = self._finish(launcher, out)
        assert _results(out) == self._untouched, f"{out} differs from an untouched run"
        return seconds

    def _finish(self, launcher: str, out: Path, *more: str) -> float:
        start = time.monotonic()
        assert self._start(launcher, out, *more).wait(300) == 0
        return time.monotonic() - start

    def _start(self, launcher: str, out: Path, *more: str) -> psutil.Popen:
        words, hosts = [self._job, "--out", out, *more], self._hosts
        if launcher == "srun":  # a killed salloc leaves its allocation
            hosts.output("scancel", "--partition=all")
        command = {
            "-j 2": [PROGRAMS / "spkrec", "run", *words, "-j", "2"],
            "mpiexec": [PROGRAMS / "mpiexec", "-n", "3", PROGRAMS / "spkrec", "run", *words],
            "srun": hosts.on(HOSTS[0], "salloc", "--nodes=3", "--ntasks=3", "spkrec-srun", *words),
        }.get(launcher) or hosts.mpiexec(launcher, "run", *words)
        with self._log.open("w") as log:
            return psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _new_folder(self) -> Path:
        return self._hosts.home / f"run{next(self._numbers)}"


def _results(out: Path) -> dict[Path, bytes]:
    """Leave out the warnings, in which a disturbed run records its disturbance."""
    paths = [*out.glob("scores/*/*.tsv"), out / "det.png"]
    metrics = json.loads((out / "metrics.json").read_bytes())
    del metrics["warnings"]
    contents = {path.relative_to(out): path.read_bytes() for path in paths}
    return contents | {Path("metrics.json"): json.dumps(metrics).encode()}


def _send(signal: int, ids: list[int]) -> None:
    for pid in ids:
        with suppress(psutil.Error):
            psutil.Process(pid).send_signal(signal)


@contextmanager
def _small_disk(folder: Path) -> Iterator[tuple[Path, Callable[[int], object]]]:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "small", folder], check=True)
    try:
        yield (
            folder,
            lambda size: subprocess.run(
                ["mount", "-o", f"remount,size={size}", folder], check=True
            ),
        )
    finally:
        subprocess.run(["umount", folder], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--only", default="", help="the faults whose names match this pattern")
    arguments = parser.parse_args()
    if obstacle := testbed.obstacle():
        sys.exit(obstacle)
    with testbed.started() as hosts:
        campaign = Campaign(hosts, arguments.seed)
        faults = {
            "kills": partial(campaign.kills, arguments.kills),
            "disk": campaign.full_disk,
            **{kind: partial(campaign.damage, kind) for kind in ("cut", "changed")},
            "limit": campaign.time_limit,
            # Last, since the lost node's SLURM daemon does not come back.
            "lost srun": partial(campaign.lost_node, "srun", silent=True),
            "lost MPICH": partial(campaign.lost_node, "MPICH", silent=True),
            # Its mpirun waits for a silent host until TCP gives up, though the ranks have ended.
            "lost Open MPI": partial(campaign.lost_node, "Open MPI", silent=False),
        }
        try:
            for name, fault in faults.items():
                if re.search(arguments.only, name):
                    fault()
        except BaseException:
            print((hosts.home / "last.log").read_text(), file=sys.stderr)
            raise
    print_header("Fault", "Times", "Most seconds to the end")
    for name, seconds in sorted(campaign.endings.items()):
        print_row(name, str(len(seconds)), f"{max(seconds):.1f}" if any(seconds) else "")
    print("\nEvery resumed run gave an untouched run's bytes.")


if __name__ == "__main__":
    main()
