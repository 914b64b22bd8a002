"""Vowel and letter classification by every kernel machine, beside LIBSVM and published figures.

Settings are chosen by cross-validation over disjoint speakers; the test sets only report.
"""

import argparse
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVC

from spkrec_mpi.arrays import Array
from spkrec_mpi.estimators import KLR, SVM, SparseKLR

E_SET = [2, 3, 4, 5, 7, 16, 20, 22, 26]
BUDGET = 0.6  # on ISOLET, SKLR gets this share of the SVM's kernel functions
TOLERANCES = np.geomspace(0.001, 0.03, 16).round(5).tolist()
HINGE, LOGISTIC = {"C": [1, 10, 100]}, {"C": [10, 1000, 100_000]}
MACHINES: dict[str, tuple[Any, dict[str, Any]]] = {
    "LIBSVM": (SVC(), HINGE),
    "SVM": (SVM(), HINGE),
    "KLR": (KLR(), LOGISTIC),
    "SKLR": (SparseKLR(), LOGISTIC | {"tol": [0.01, 0.003]}),
    "KLR-FVS": (SparseKLR(selection="fvs", max_functions=120, tol=0.01), LOGISTIC),
}
# Test error % and functions a pair in the thesis that describes the method, tables 5.1 and 5.2.
PUBLISHED = {
    "Deterding": ["", "28.36 (35.9)", "30.02 (96)", "29.44 (31.1)", "32.19 (29.0)"],
    "Peterson & Barney": ["", "11.45 (12.6)", "11.17 (152)", "11.17 (10.1)", "13.77 (19.4)"],
    "ISOLET E-set": ["", "4.45 (140.0)", "4.63 (480)", "4.45 (76.9)", "4.63 (120)"],
    "ISOLET": ["", "2.89 (100.9)", "2.89 (480)", "3.02 (59.5)", "3.14 (120)"],
}


class Task(NamedTuple):
    name: str
    train: Array
    labels: Array
    speakers: Array  # or groups of them
    test: Array
    truth: Array
    widths: list[float]  # gammas, as multiples of scikit-learn's "scale"

    def grams(self, width: float) -> tuple[Array, Array]:
        gamma = width / (self.train.shape[1] * self.train.var())
        train, test = (
            np.float32(rbf_kernel(x, self.train, gamma)) for x in (self.train, self.test)
        )
        return train, test


def tasks(folder: Path) -> Iterator[Task]:
    def read(name: str) -> tuple[Array, Array]:
        table = pl.read_csv(folder / name, infer_schema_length=None)
        return table.drop("label").to_numpy(), table["label"].to_numpy()

    narrow, wide = [0.125, 0.25, 0.5, 1, 2, 4], [0.25, 0.5, 1]
    x, y = read("deterding-train.csv")
    yield Task("Deterding", x, y, np.arange(len(y)) // 66, *read("deterding-test.csv"), narrow)
    table = pl.read_csv(folder / "peterson-barney.csv")
    x = np.log(table.select("F0", "F1", "F2", "F3").to_numpy())
    y, who = table["vowel"].to_numpy(), table["speaker"].to_numpy()
    odd = who % 2 == 1
    x = (x - x[odd].mean(0)) / x[odd].std(0)
    yield Task("Peterson & Barney", x[odd], y[odd], who[odd], x[~odd], y[~odd], [0.03, *narrow[:4]])
    (x, y), (test, truth) = read("isolet-train.csv.gz"), read("isolet-test.csv.gz")
    who, some, few = np.arange(len(y)) // 1560, np.isin(y, E_SET), np.isin(truth, E_SET)
    yield Task("ISOLET E-set", x[some], y[some], who[some], test[few], truth[few], wide)
    yield Task("ISOLET", x, y, who, test, truth, wide)


def tuned(
    task: Task, estimator: Any, grid: dict[str, Any], budget: float | None
) -> tuple[float, Any]:
    """The width and machine with the least cross-validated error."""
    estimator, found = clone(estimator).set_params(kernel="precomputed"), []
    folds = GroupKFold(min(len(set(task.speakers)), 8))
    for width in task.widths:
        gram, candidates = task.grams(width)[0], [grid]
        if budget:
            machines = (clone(estimator).set_params(C=cost) for cost in grid["C"])
            candidates = [
                {"C": [one.C], "tol": [tightest(one, gram, task.labels, budget)]}
                for one in machines
            ]
        search = GridSearchCV(estimator, candidates, cv=folds, n_jobs=-1, refit=False)
        search.fit(gram, task.labels, groups=task.speakers)
        found.append((search.best_score_, width, search.best_params_))
    _, width, settings = max(found, key=lambda one: one[0])
    return width, estimator.set_params(**settings)


def tightest(machine: SparseKLR, gram: Array, labels: Array, budget: float) -> float:
    """The least tolerance that keeps the mean within the budget; hard pairs take more of it."""

    def fits(tolerance: float) -> bool:
        return machine.set_params(tol=tolerance).fit(gram, labels).n_functions_ <= budget

    return TOLERANCES[bisect_left(TOLERANCES, True, hi=len(TOLERANCES) - 1, key=fits)]


def functions(machine: Any) -> float:
    if isinstance(machine, SVC):
        classes = len(machine.classes_)
        return np.count_nonzero(machine.dual_coef_) / (classes * (classes - 1) / 2)
    return machine.n_functions_


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the sets' CSV files")
    print_header("Test error % (functions a pair)", *MACHINES)
    chosen, settings = {}, []
    for task in tasks(parser.parse_args().folder):
        cells = []
        for name, (estimator, grid) in MACHINES.items():
            budget = None
            if task.name.startswith("ISOLET") and "KLR" in name:
                grid = {"C": [100, 1000, 10_000]}
                budget = BUDGET * functions(chosen["SVM"][1]) if name == "SKLR" else None
            width, machine = chosen[name] = tuned(task, estimator, grid, budget)
            train, test = task.grams(width)
            error = 1 - machine.fit(train, task.labels).score(test, task.truth)
            cells.append(f"{100 * error:.2f} ({functions(machine):.1f})")
            values = {key: getattr(machine, key) for key in ("C", "tol")}
            settings.append(f"{task.name}, {name}: gamma {width} x scale, {values}")
        print_row(task.name, *cells)
        print_row("published", *PUBLISHED[task.name])

    print_header("Functions a pair on this share of ISOLET", "SVM", "SKLR")
    for per_cent in range(50, 101, 10):
        count, counts = len(task.labels) * per_cent // 100, []
        for width, machine in chosen["SVM"], chosen["SKLR"]:
            machine.fit(task.grams(width)[0][:count, :count], task.labels[:count])
            counts.append(f"{machine.n_functions_:.1f}")
        print_row(f"{per_cent} %", *counts)
    print("", *settings, sep="\n")


if __name__ == "__main__":
    main()
