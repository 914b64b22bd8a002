"""Where finished runs' time went: audio and numeric kernels, or anything else."""

import argparse
import re
from pathlib import Path

import polars as pl

from spkrec_mpi.experiment.trace import read_trace

OTHER = "audio_files|plot|trial_facts|by_condition|speaker_errors|vector_block|side_by_side"
OTHER += "|embedd|collected|gathered|confusion_plot"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "runs", type=Path, nargs="+", help="each made in one go, from an empty store"
    )
    print(f"{'':12}{'seconds':>9}{'features':>12}{'kernels':>12}{'other tasks':>12}{'no task':>12}")
    for run in parser.parse_args().runs:
        seconds = float(re.findall(r"finished in ([\d.]+) s", (run / "run.log").read_text())[0])
        trace = read_trace(run / "trace.tsv")
        whole, step = seconds * trace["worker"].n_unique(), pl.col("task").str
        parts = [
            trace.filter(step.contains(f"^({one})"))["seconds"].sum()
            for one in ("features", OTHER, "")
        ]
        features, other, busy = (100 * one / whole for one in parts)
        shares = features, busy - features - other, other, 100 - busy
        print(f"{run.name:12}{seconds:9.1f}", *(f"{one:11.0f}%" for one in shares), sep="")


if __name__ == "__main__":
    main()
