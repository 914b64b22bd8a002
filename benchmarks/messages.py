"""What handing out an empty task costs over MPI; prints JSON. Start it with mpiexec."""

import json
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from spkrec_mpi.arrays import Arrays
from spkrec_mpi.parallel.launch import launch
from spkrec_mpi.parallel.plan import Plan, step
from spkrec_mpi.parallel.workers import Workers
from spkrec_mpi.usage import Usage

TASKS = 20_000


@step("nothing", version=1)
def nothing(_: object) -> Arrays:
    return {}


def master(workers: Workers) -> None:
    from spkrec_mpi.experiment.work import Work
    from spkrec_mpi.report.folder import RunFolder  # the workers need neither

    workers.idle = [worker for worker in workers.idle if worker.number]
    with TemporaryDirectory() as scratch:
        plan, folder = Plan(Path(scratch)), RunFolder(Path(scratch))
        total = plan.add("empty", partial(nothing), [partial(nothing, at) for at in range(TASKS)])
        folder.claim()
        start = time.perf_counter()
        Work(workers, folder, Usage(folder.path, folder.path, folder.token), 0).complete(
            plan, [total]
        )
        rate = TASKS / (time.perf_counter() - start)

    start = time.process_time()
    workers.map(int, range(TASKS))
    handling = (time.process_time() - start) / TASKS
    del workers.idle[1:]
    start = time.perf_counter()
    workers.map(int, range(1000))
    round_trip = (time.perf_counter() - start) / 1000
    print(json.dumps({"tasks_a_second": rate, "handling": handling, "round_trip": round_trip}))


if __name__ == "__main__":
    sys.exit(launch(master, "spkrec_mpi.experiment.steps"))
