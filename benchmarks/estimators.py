"""Our estimators beside scikit-learn's, on small and large problems, on one thread."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.svm import SVC, SVR

from benchmarks.timing import best_time
from spkrec_mpi import estimators
from spkrec_mpi.arrays import Array
from spkrec_mpi.parallel import node

ROUNDS = 3  # in which both take turns


def problems() -> Iterator[tuple[str, Array, Array, dict[str, Any]]]:
    """Half of each is for training."""
    generated = partial(datasets.make_classification, n_informative=8, random_state=0)
    yield "iris, 3 classes", *datasets.load_iris(return_X_y=True), {}
    yield "digits, 10 classes", *datasets.load_digits(return_X_y=True), {}
    yield "400 x 20", *generated(400, 20), {}
    yield "4,000 x 20", *generated(4000, 20), {}
    yield "4,000 x 20, linear", *generated(4000, 20), {"kernel": "linear"}
    yield "4,000 x 20, poly", *generated(4000, 20), {"kernel": "poly"}
    yield "4,000 x 20, sigmoid", *generated(4000, 20), {"kernel": "sigmoid", "gamma": 0.003}
    yield "4,000 x 500", *generated(4000, 500), {}
    yield "40,000 x 20", *generated(40_000, 20), {}
    yield "4,000 x 10, regression", *datasets.make_friedman1(4000, noise=1, random_state=0), {}


def main() -> None:
    node.prepare(node.common_instruction_set([node.this_node()]), "spkrec_mpi.kernels.sklr")
    print(f"{'times scikit-learn':24}{'fit':>8}{'predict':>9}")
    for name, samples, answers, settings in problems():
        pair = (estimators.SVR, SVR) if "regression" in name else (estimators.SVM, SVC)
        times, found = np.full((2, 2), np.inf), {}
        for _, (at, kind) in product(range(ROUNDS), enumerate(pair)):
            machine = kind(**settings)
            fitting, _ = best_time(partial(machine.fit, samples[::2], answers[::2]))
            predicting, found[at] = best_time(partial(machine.predict, samples[1::2]))
            times[at] = np.minimum(times[at], (fitting, predicting))
        if np.mean(abs(found[0] - found[1]) > 0.01) > 0.005:
            sys.exit(f"{name}: the predictions differ")
        print(f"{name:24}", *(f"{one:7.1f} " for one in np.divide(*times[::-1])), flush=True)


if __name__ == "__main__":
    main()
