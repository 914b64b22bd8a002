"""Runs jobs on one store, and compares their systems on the same draws of eval's speakers."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.whole_job import SPKREC
from spkrec_mpi.arrays import Array
from spkrec_mpi.data.corpus import read_corpus
from spkrec_mpi.report.conditions import Trials
from spkrec_mpi.scoring.metrics import Costs
from spkrec_mpi.scoring.resampling import draw_speakers, interval, resampled

FORMS = {"eer": ("eer", 100, 2), "min_dcf": ("min_dcf_unnormalised", min(Costs().weights), 4)}


class Run:
    def __init__(self, job: Path, corpus: Path, folder: Path, name: str, *overrides: str) -> None:
        self._out = folder / name
        places = ["--corpus", corpus, "--out", self._out, "--store", folder / "store"]
        changes = [f"--set={one}" for one in overrides]
        subprocess.run([*SPKREC, job, *places, *changes], check=True, stdout=subprocess.DEVNULL)
        self._sets = json.loads((self._out / "metrics.json").read_text())["sets"]
        lists = read_corpus(corpus, ["eval"])
        self._key, (names, self._speakers) = (
            lists.sets["eval"].key,
            Trials(lists, "eval").speakers(),
        )
        self._drawn = draw_speakers(len(names), 0)

    def figures(self, set_name: str, system: str) -> dict[str, Any]:
        return self._sets[set_name][system]

    def change(self, systems: Sequence[str], base: Run, others: Sequence[str], metric: str) -> str:
        """Of the mean over `systems`, from that over the base run's `others`."""
        name, scale, digits = FORMS[metric]
        sides = (self, systems), (base, others)
        now, before = (
            np.mean([run.figures("eval", one)[name] for one in some]) for run, some in sides
        )
        draws = [np.mean([run._draws(one)[metric] for one in some], 0) for run, some in sides]
        low, high = interval(scale * (draws[0] - draws[1]))
        middle = (now - before) * (100 if metric == "eer" else 1)
        return f"{middle:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"

    def _draws(self, system: str) -> dict[str, Array]:
        table = pl.read_csv(
            self._out / f"scores/eval/{system}.tsv", separator="\t", columns=["score"]
        )
        return resampled(
            table["score"].to_numpy(), self._key, self._speakers, self._drawn, Costs(), 0
        )
