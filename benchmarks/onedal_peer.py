"""oneDAL's SVM. Runs in a Python of its own: `-m benchmarks.onedal_peer STAGE IN OUT`."""

import sys

import numpy as np
from sklearnex.svm import SVC

from benchmarks.timing import best_time

if __name__ == "__main__":
    _, stage, source, target = sys.argv
    given = dict(np.load(source))
    machine = SVC(gamma=float(given["gamma"]), n_jobs=1)
    training, _ = best_time(lambda: machine.fit(given["frames"], given["labels"]))
    predicting, outputs = best_time(lambda: machine.decision_function(given["tests"]))
    np.savez(target, seconds=training if stage == "train" else predicting, result=outputs)
