"""A whole job through each launcher: time, memory, and whether all give the same bytes (Linux)."""

import argparse
import hashlib
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

PROGRAMS = Path(sys.executable).parent
MPIEXEC, SPKREC = str(PROGRAMS / "mpiexec"), [str(PROGRAMS / "spkrec"), "run"]
LAUNCHERS = {
    "one core": ["taskset", "-c", "0", MPIEXEC, "-n", "1", *SPKREC],
    "-j 2": [*SPKREC, "-j", "2"],
    **{f"mpiexec -n {ranks}": [MPIEXEC, "-n", str(ranks), *SPKREC] for ranks in (2, 3, 5)},
}


def watch(command: list[str]) -> tuple[float, float, float]:
    """Seconds, and the most megabytes seen in any one process: private, and with mapped files."""
    start, most, resident = time.monotonic(), 0, 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            for one in [process, *process.children(recursive=True)]:
                memory = one.memory_info()
                most, resident = max(most, memory.rss - memory.shared), max(resident, memory.rss)
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)  # seldom, since looking takes time from the job
    if process.returncode:
        sys.exit(f"failed: {' '.join(command)}")
    return time.monotonic() - start, most / 1e6, resident / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--job", default="baseline")
    arguments = parser.parse_args()

    print(f"{'':14}{'seconds':>8}{'speed-up':>10}{'rerun':>7}{'MB':>6}  scores")
    times = []
    for name, launcher in LAUNCHERS.items():
        with TemporaryDirectory() as out:
            command = [*launcher, arguments.job, "--corpus", arguments.corpus, "--out", out]
            (seconds, memory, _), (again, *_) = watch(command), watch(command)
            scores = b"".join(map(Path.read_bytes, sorted(Path(out).glob("scores/*/*.tsv"))))
        times.append(seconds)
        digest = hashlib.sha256(scores).hexdigest()[:12]
        speed_up = times[0] / seconds
        print(f"{name:14}{seconds:8.1f}{speed_up:10.2f}{again:7.1f}{memory:6.0f}  {digest}")


if __name__ == "__main__":
    main()
