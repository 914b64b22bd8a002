"""Identification, and verification on frames, beside the same things done with scikit-learn."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from sklearn.svm import SVC

from spkrec_mpi.errors import UserError
from spkrec_mpi.estimators import KLR, SVM
from spkrec_mpi.features.mfcc import Mfcc
from tests.running import (
    IDENTIFY,
    read_list,
    read_speech,
    rewrite,
    run,
    score_files,
    scores,
    spkrec,
)

ALL_FRAMES = "frames=50_000"


def frames_of(corpus, segments):
    paths = dict(read_list(corpus / "segments.tsv").select("segment", "path").rows())
    signals = [read_speech(corpus / paths[one]) for one in segments]
    return np.vstack([Mfcc().extract(one) for one in signals])


@pytest.mark.parametrize(
    ("kind", "estimator"), [("frame-klr", KLR()), ("frame-svm", SVM(probability=True))]
)
def test_identification_is_each_pairs_machine_coupled_on_every_frame(
    job, corpus, tmp_path, kind, estimator
):
    run(job, tmp_path / "out", "task=identify", f"systems={{x={{kind='{kind}', {ALL_FRAMES}}}}}")
    enrolment = (
        read_list(corpus / "identify/enrol.tsv").group_by("model").agg("segment").sort("model")
    )
    speakers = [frames_of(corpus, segments) for segments in enrolment["segment"]]
    tests = read_list(corpus / "identify/test.tsv")["segment"][:2]
    against = [np.zeros((len(frames_of(corpus, [test])), 6)) for test in tests]
    for i, j in combinations(range(6), 2):
        labels = np.repeat([1, 0], [len(speakers[i]), len(speakers[j])])
        estimator.set_params(gamma=1 / 41, class_weight="balanced")
        estimator.fit(np.vstack([speakers[i], speakers[j]]), labels)
        for test, sums in zip(tests, against, strict=True):
            sums[:, [j, i]] += 1 / estimator.predict_proba(frames_of(corpus, [test]))
    found = scores(tmp_path / "out", "identify-test/x")
    for test, sums in zip(tests, against, strict=True):
        posteriors = 1 / (sums - 4)
        expected = np.log(posteriors / posteriors.sum(1, keepdims=True)).mean(0)
        assert [found[model, test] for model in enrolment["model"]] == pytest.approx(
            expected, abs=3e-3
        )


def test_frame_verification_matches_libsvm(job, corpus, tmp_path):
    settings = f"kind='frame-svm', norm='none', {ALL_FRAMES}, impostor_frames=50_000"
    rewrite(corpus / "segments.tsv", lambda rows: rows.filter(~pl.row_index().is_between(8, 47)))
    run(job, tmp_path / "out", f"systems={{x={{{settings}}}}}", "sets=['eval']")
    others = frames_of(corpus, read_list(corpus / "segments.tsv")["segment"][:8])
    own = frames_of(corpus, ["synthetic018-0-0", "synthetic018-0-1"])
    labels = np.repeat([1, 0], [len(own), len(others)])
    machine = SVC(gamma=1 / 41, class_weight="balanced").fit(np.vstack([own, others]), labels)
    for test in ("synthetic018-1-0", "synthetic020-1-1"):
        expected = machine.decision_function(frames_of(corpus, [test])).mean()
        found = scores(tmp_path / "out", "eval/x")["synthetic018", test]
        assert found == pytest.approx(expected, abs=1e-3)


def test_every_frame_machine_is_normalised_fused_and_timed(small_job, tmp_path):
    kinds = {"svm": "'frame-svm'", "klr": "'frame-klr'", "fvs": "'frame-sklr', selection='fvs'"}
    small = "frames=200, impostor_frames=400, functions=30"
    words = [f"--set=systems.{name}={{kind={kind}, {small}}}" for name, kind in kinds.items()]
    done = spkrec("run", small_job, "--out", tmp_path, *words)
    assert done.returncode == 0 and done.stderr.count("ms a trial") == 5, done.stderr
    for name in kinds:
        found = scores(tmp_path, f"dev/{name}")
        same = np.array([test.startswith(model) for model, test in found])
        values = np.array(list(found.values()))
        assert values[same].mean() > values[~same].mean()


def test_identification_gives_the_same_bytes_on_ranks_and_needs_no_background(
    job, corpus, tmp_path
):
    summary = run(job, tmp_path / "one", *IDENTIFY)
    rewrite(corpus / "segments.tsv", lambda rows: rows.filter(pl.col("part") != "background"))
    words = [f"--set={override}" for override in IDENTIFY]
    done = spkrec("run", job, "--out", tmp_path / "three", *words, ranks=3)
    assert "5-best" in done.stdout and score_files(tmp_path / "one") == score_files(
        tmp_path / "three"
    )
    assert len(scores(tmp_path / "one", "identify-dev/gmm")) == 36
    assert (tmp_path / "one/confusion.png").read_bytes().startswith(b"\x89PNG")
    found = summary["sets"]["identify-test"]
    assert found["klr"]["sparseness"] == 0 and found["sklr"]["sparseness"] == pytest.approx(
        1 - 40 / 300
    )


def test_a_verification_system_identifies_too(small_job, tmp_path):
    assert (
        run(small_job, tmp_path, "task=identify")["sets"]["identify-test"]["gmm"]["error"] < 5 / 6
    )


def test_faults_in_identification_lists(job, corpus, tmp_path):
    with open(corpus / "identify/test.tsv", "a") as file:
        file.write("stranger\tsynthetic012-1-0\nsynthetic018\tsynthetic018-1-0\n")
    with pytest.raises(
        UserError, match=r"(?s)test.tsv:9: duplicate test.*test.tsv:8: unknown speaker"
    ):
        run(job, tmp_path / "out", *IDENTIFY)


def test_a_kernel_that_overflows_is_named(small_job, tmp_path):
    system = "systems={x={kind='frame-svm', kernel='poly', gamma=1000, degree=8}}"
    with pytest.raises(UserError, match=r"kernel=poly gamma=1000 C=1: .*too large"):
        run(small_job, tmp_path, "task=identify", system)
