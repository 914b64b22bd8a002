"""llreval's metrics. Runs in a Python of its own: `-m benchmarks.llreval_peer STAGE IN OUT`."""

import sys

import numpy as np
from llreval import cllr, pav_rocch, utils

from benchmarks.timing import best_time


def metrics(targets, others, prior):
    pooled = pav_rocch.PAV(*utils.tarnon_2_scoreslabels(targets, others))
    hull = pav_rocch.ROCCH(pooled)
    least = hull.Bayes_error_rate(np.log(prior / (1 - prior))) / prior
    return [hull.EER(), least, cllr.cllr(targets, others), cllr.min_cllr(pooled)]


if __name__ == "__main__":
    _, _, source, target = sys.argv
    given = dict(np.load(source))
    seconds, result = best_time(lambda: metrics(**given))
    np.savez(target, seconds=seconds, result=result)
