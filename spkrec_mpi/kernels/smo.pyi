from spkrec_mpi.arrays import Array

def solve(
    kernel: object, targets: Array, lower: Array, upper: Array, tolerance: float, most_steps: int
) -> tuple[Array, Array, bool, int]: ...
