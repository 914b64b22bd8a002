"""Times each stage beside its peers on one core: `make bench`."""

import argparse
import json
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.file_stages import FileStages
from benchmarks.ivector_stages import IvectorStages
from benchmarks.machine_stages import MachineStages
from benchmarks.stages import Stage, Stages
from benchmarks.timing import best_time
from spkrec_mpi.parallel import node

GROUPS = (Stages, MachineStages, IvectorStages, FileStages)
LINE = "{:<20}{:<13}{:>15} {:<12}{:>7}{:>8}  {}"


def measure(stage: Stage, held: bool) -> list[dict[str, Any]]:
    """Those that are `held` to a slower instruction set aim at twice each toolkit."""
    rates: dict[str, float] = {}
    most = 0.0
    for _ in range(stage.rounds):
        most = max(most, peak())
        for who, seconds, output in stage.runs():
            if not (error := stage.error(output)) <= stage.tolerance:
                sys.exit(f"{stage.name}: {who} differs from the reference by {error:.2g}")
            rates[who] = max(rates.get(who, 0), stage.amount / seconds)
    ours = rates.pop("ours")
    share = f"{ours * stage.flops / most:.0%} of peak" if stage.flops else ""
    print(LINE.format(stage.name, "ours", _rate(ours), stage.unit, "", "", share))
    rows = []
    for who, rate in rates.items():
        ratio, least = ours / rate, 1 if who == "NumPy" else 2
        target = stage.targets.get(who, least)
        target = min(target, least) if held else target
        verdict = "" if ratio >= target else "MISSED"
        print(LINE.format("", who, _rate(rate), "", f"{ratio:.1f}", target, verdict))
        rows.append({"stage": stage.name, "against": who, "ratio": ratio, "target": target})
    for who in stage.targets.keys() - rates.keys():
        print(LINE.format("", who, "not installed", "", "", "", ""))
    return rows


def peak() -> float:
    """Operations a second in BLAS's float32 product, just now: a machine's speed may drift."""
    matrix = np.ones((1536, 1536), np.float32)
    return 2 * len(matrix) ** 3 / best_time(lambda: matrix @ matrix)[0]


def _rate(rate: float) -> str:
    return f"{rate:,.{int(rate < 100)}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="what install-peers made")
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"))
    parser.add_argument("--only", default="", help="the stages whose names match this pattern")
    arguments = parser.parse_args()

    here = node.this_node()
    instruction_set = node.common_instruction_set([here])
    node.prepare(instruction_set, "benchmarks.machine_stages")
    print(f"One core; our kernels use {instruction_set}, and NumPy uses {here.blas}.\n")
    print(LINE.format("stage", "who", "rate", "", "ratio", "target", ""))
    with TemporaryDirectory() as scratch:
        rows = [
            row
            for group in GROUPS
            for one in group(arguments.peers, Path(scratch)).all()
            if re.search(arguments.only, one.name)
            for row in measure(one, bool(here.wanted))
        ]
    arguments.json.parent.mkdir(exist_ok=True)
    arguments.json.write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    main()
