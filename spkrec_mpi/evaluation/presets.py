"""The costs of the public evaluations."""

from spkrec_mpi.errors import UserError
from spkrec_mpi.scoring.metrics import Costs

# The cost of a miss, where that of a false alarm is 1, and the priors whose costs are averaged.
PRESETS: dict[str, tuple[float, ...]] = {
    "sre06": (10, 0.01),
    "sre08": (10, 0.01),
    "sre10": (1, 0.001),
    "sre16": (1, 0.01, 0.005),
    "sre18": (1, 0.01, 0.005),
    "sre19": (1, 0.01, 0.005),
    "sre21": (1, 0.01, 0.05),
    "voxceleb": (1, 0.01),
    "voxsrc": (1, 0.05),
}


def operating_points(
    preset: str | None, p_target: float | None, c_miss: float | None, c_fa: float | None
) -> list[Costs]:
    if not (known := PRESETS.get((preset or "sre08").lower())):
        raise UserError(f"unknown costs {preset!r}; there are {', '.join(PRESETS)}")
    points = (Costs(p_target=prior, c_miss=known[0], c_fa=1) for prior in known[1:])
    return list(dict.fromkeys(one.changed(p_target, c_miss, c_fa) for one in points))
