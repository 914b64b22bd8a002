"""Whole jobs against the formulas, from the audio on."""

from functools import cache
from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from spkrec_mpi.data import audio
from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.features.prediction import Lpcc
from spkrec_mpi.models.gmm import Gmm
from spkrec_mpi.store import Shard
from tests import oracles
from tests.running import read_list, read_speech, rewrite, run, scores, stages_to_run

NORMS = ("z", "t", "zt", "s", "as", "at")


def stored(out, step="ubm_update"):
    found = [Gmm(**Shard(path.parent, path.stem).read()) for path in out.glob(f"store/{step}/*.h5")]
    return [one for one in found if len(one.weights) == 13]  # and not the detectors of gender


class ByHand:
    """The small job's corpus, with the UBM that a run with one EM iteration stored."""

    def __init__(self, job, ubm, *front_ends):
        self.corpus, self.ubm, self.front_ends = job.parent / "corpus", ubm, front_ends or [Mfcc()]
        self.segments = read_list(self.corpus / "segments.tsv")
        self.background = self.segments.filter(part="background")
        self.frames, self.supervector = cache(self._frames), cache(self._supervector)
        self.ratio = cache(self._ratio)

    def _frames(self, **which):
        paths = self.segments.filter(**which)["path"]
        signals = [read_speech(self.corpus / path) for path in paths]
        return np.block([[end.extract(one) for end in self.front_ends] for one in signals])

    def _supervector(self, **which):
        offsets = oracles.adapted_means(self.ubm, self.frames(**which), 4) - self.ubm.means
        vector = (offsets * np.sqrt(self.ubm.weights[:, None] / self.ubm.variances)).ravel()
        return vector / np.linalg.norm(vector)

    def _ratio(self, session, segment):
        means = oracles.adapted_means(self.ubm, self.frames(session=session), 16)
        return oracles.top_n_ratio(self.ubm, means, self.frames(segment=segment), 5)

    def normed(self, norm, score, model, segment, top=5):
        cohort = self.background.filter(gender=self.segments.filter(speaker=model)["gender"][0])
        sessions, own = cohort["session"].unique().to_list(), f"{model}-0"

        def z(session):
            others = cohort.filter(pl.col("speaker") != session.split("-")[0])["segment"]
            return [score(session, one) for one in others]

        def standard(value, among):
            return (value - np.mean(among)) / np.std(among)

        raw, t = score(own, segment), [score(session, segment) for session in sessions]
        return {
            "t": lambda: standard(raw, t),
            "z": lambda: standard(raw, z(own)),
            "s": lambda: (standard(raw, t) + standard(raw, z(own))) / 2,
            "as": lambda: np.mean([standard(raw, sorted(one)[-top:]) for one in (t, z(own))]),
            "zt": lambda: standard(
                standard(raw, z(own)), list(map(standard, t, map(z, sessions), strict=True))
            ),
        }[norm]()


def test_gmm_scores_under_each_normalisation(small_job, tmp_path):
    systems = ", ".join(f"{norm}={{kind='gmm-ubm', norm='{norm}'}}" for norm in NORMS)
    run(small_job, tmp_path, "ubm.iterations=1", f"systems={{{systems}}}", "cohort.top=5")
    hand = ByHand(small_job, *stored(tmp_path))
    for norm in NORMS[:-1]:
        for trial, found in list(scores(tmp_path, f"eval/{norm}").items())[::7]:
            assert found == pytest.approx(hand.normed(norm, hand.ratio, *trial), abs=2e-3)
    run(small_job, tmp_path, "ubm.iterations=1", f"systems={{{systems}}}", "cohort.top=99")
    for adaptive, plain in (("at", "t"), ("as", "s")):
        assert scores(tmp_path, f"eval/{adaptive}") == pytest.approx(
            scores(tmp_path, f"eval/{plain}"), abs=2e-6
        )


def test_removing_other_trials_changes_no_score_of_any_system_or_norm(job, corpus, tmp_path):
    kinds = {"gmm-ubm": "adapt_variances=true", "svm": "nap.rank=4", "sklr": "nap.rank=4"}
    kinds["frame-svm"] = "frames=50, impostor_frames=100"
    systems = (
        f"{kind}-{norm}={{kind='{kind}', norm='{norm}', {kinds[kind]}}}"
        for kind, norm in product(kinds, NORMS)
    )
    settings = f"systems={{{', '.join(systems)}}}", "cohort.top=5"
    names = run(job, out := tmp_path / "out", *settings)["sets"]["eval"]
    before = {name: scores(out, f"eval/{name}") for name in names}
    rewrite(corpus / "eval/trials.tsv", lambda rows: rows[[30, 4, 11]])
    run(job, out, *settings)
    for name in names:
        assert len(few := scores(out, f"eval/{name}")) == 3 and few.items() <= before[name].items()


def test_z_norm_of_an_svm_uses_segments_that_it_did_not_train_on(small_job, tmp_path):
    """Support vectors all score -1, and would leave no deviation to divide by."""
    run(small_job, tmp_path, "ubm.iterations=1", "systems={svm.norm='z'}")
    hand = ByHand(small_job, *stored(tmp_path))
    spared = hand.background.sort("segment")[::5]
    hand.background = hand.background.join(spared, "segment", "anti")
    score = linear_system(hand, libsvm, hand.supervector)
    hand.background = spared
    for trial, found in list(scores(tmp_path, "eval/svm").items())[::7]:
        assert found == pytest.approx(hand.normed("z", score, *trial), abs=0.02)


def libsvm(vectors, labels):
    return SVC(kernel="linear", C=100, tol=1e-8).fit(vectors, labels)


def linear_system(hand, fit, vector):
    speakers = hand.background["speaker"].to_numpy()
    impostors = np.array([vector(segment=one) for one in hand.background["segment"]])

    @cache
    def model(session):
        others = impostors[speakers != session.split("-")[0]]
        return fit([vector(session=session), *others], [1] + [0] * len(others))

    return lambda session, segment: model(session).decision_function([vector(segment=segment)])[0]


def test_sklr_with_every_function_matches_logistic_regression(small_job, tmp_path):
    whole = [f"systems.sklr.{one}" for one in ("functions=99", "tolerance=0", "penalty=0.01")]
    run(small_job, tmp_path, "ubm.iterations=1", *whole)
    hand = ByHand(small_job, *stored(tmp_path))

    def fit(vectors, labels):
        costs = np.where(labels, 0.5, 0.5 / (len(labels) - 1))
        return LogisticRegression(alpha=0.01, tol=1e-10).fit(vectors, labels, costs)

    score = linear_system(hand, fit, hand.supervector)
    for trial, found in list(scores(tmp_path, "eval/sklr").items())[::7]:
        assert found == pytest.approx(hand.normed("t", score, *trial), abs=1e-3)


def test_svm_with_nap_on_joined_supervectors_matches_libsvm(small_job, tmp_path):
    system = "systems={svm={join='vectors', nap.rank=5}}"
    run(small_job, tmp_path, "ubm.iterations=1", "features={lpcc={}, mfcc={}}", system)
    ubms = sorted(stored(tmp_path), key=lambda ubm: len(ubm.centre))
    hands = [ByHand(small_job, *pair) for pair in zip(ubms, (Lpcc(), Mfcc()), strict=True)]

    def joined(**which):
        return np.hstack([hand.supervector(**which) for hand in hands]) / np.sqrt(2)

    segments, speakers = (hands[0].background[name].to_numpy() for name in ("segment", "speaker"))
    projection = oracles.nuisance_projection(
        np.array([joined(segment=one) for one in segments]), speakers, 5
    )
    score = linear_system(
        hands[0],
        libsvm,
        lambda **which: joined(**which) @ projection,
    )
    for trial, found in list(scores(tmp_path, "eval/svm").items())[::7]:
        assert found == pytest.approx(hands[0].normed("t", score, *trial), abs=0.01)


def test_joined_frames_with_every_parameter_adapted(small_job, tmp_path):
    system = (
        "systems={gmm-ubm={join='frames', norm='none', adapt_weights=true, adapt_variances=true}}"
    )
    run(small_job, tmp_path, "ubm.iterations=1", "features={lpcc={}, mfcc={}}", system)
    hand = ByHand(small_job, *stored(tmp_path), Lpcc(), Mfcc())
    for (model, segment), found in list(scores(tmp_path, "eval/gmm-ubm").items())[::7]:
        adapted = oracles.adapted(hand.ubm, hand.frames(session=f"{model}-0"), 16)
        expected = oracles.top_n_ratio(hand.ubm, adapted, hand.frames(segment=segment), 5)
        assert found == pytest.approx(expected, abs=1e-3)


def test_a_split_equals_a_corpus_of_that_value_alone(job, corpus, tmp_path):
    """Every model meets every test, so tests are scored under the other gender's system too."""

    def everyone(rows):
        return rows.select(pl.col("model").unique().sort()).join(
            rows.select("segment").unique(), how="cross"
        )

    rewrite(corpus / "eval/trials.tsv", everyone)
    settings = "sets=['eval']", "shard_seconds=7200", "systems.svm={nap.rank=3, norm='s'}"
    run(job, tmp_path / "split", *settings, "split_by=Gender")
    segments = read_list(corpus / "segments.tsv")
    rewrite(
        corpus / "segments.tsv",
        lambda rows: rows.filter((rows["part"] != "background") | (rows["gender"] == "m")),
    )
    run(job, tmp_path / "alone", *settings)
    men = set(segments.filter(gender="m")["speaker"])
    for system in ("gmm", "svm"):
        split, alone = (scores(tmp_path / one, f"eval/{system}") for one in ("split", "alone"))
        assert len(split) == 72
        for trial, score in split.items():
            assert (score == alone[trial]) == (trial[0] in men)


def test_feature_mapping(small_job, tmp_path):
    run(small_job, tmp_path, "ubm.iterations=1")
    hand = ByHand(small_job, root := stored(tmp_path)[0])
    settings = "ubm.iterations=1", "mapping.by=gender", "systems={gmm-ubm.norm='none'}"
    assert "mfcc: features" not in stages_to_run(
        small_job, tmp_path, *settings, "keep_system=false"
    )
    run(small_job, tmp_path, *settings)
    [ubm] = [one for one in stored(tmp_path) if (one.means != root.means).any()]
    channels = [
        oracles.adapted(root, hand.frames(part="background", gender=one), 16) for one in "fm"
    ]

    def mapped(segment):
        frames = hand.frames(segment=segment)
        channel = max(channels, key=lambda one: oracles.top_n_ratio(root, one, frames, 5))
        best = oracles.log_densities(channel, frames).argmax(1)
        return (frames - channel.means[best]) * np.sqrt(root.variances / channel.variances)[
            best
        ] + root.means[best]

    for (model, segment), found in list(scores(tmp_path, "eval/gmm-ubm").items())[::7]:
        means = oracles.adapted_means(
            ubm, np.vstack([mapped(f"{model}-0-{at}") for at in (0, 1)]), 16
        )
        assert found == pytest.approx(oracles.top_n_ratio(ubm, means, mapped(segment), 5), abs=2e-3)


def test_front_ends_share_one_decode_and_are_stored_apart(small_job, tmp_path, monkeypatch):
    decoded, read = [], audio.read_samples
    monkeypatch.setattr(audio, "read_samples", lambda *given: decoded.append(given) or read(*given))
    settings = "features={lpcc={}, mfcc={}, plp={}}", "systems={gmm-ubm.norm='none'}"
    run(small_job, tmp_path, *settings)
    assert len(decoded) == len(set(decoded)) == 96
    left = stages_to_run(small_job, tmp_path, *settings, "features.plp.order=12")
    assert [stage for stage in left if stage.endswith("features")] == ["plp: features"]


def test_fusions_take_systems_and_earlier_fusions(small_job, tmp_path):
    fusions = (
        "fusions.sum={kind='weighted', weights={sklr=2, gmm=-1}, calibration='none'}",
        "fusions.own={systems=['gmm'], calibration='isotonic'}",
        "fusion={kind='maximum', systems=['sum', 'own'], calibration='none'}",
    )
    on_dev = run(small_job, tmp_path, *fusions)["sets"]["dev"]
    gmm, sklr, total, own, last = (
        np.array([*scores(tmp_path, f"eval/{name}").values()]) for name in on_dev
    )
    assert total == pytest.approx(2 * sklr - gmm, abs=1e-6)
    assert (last == np.maximum(total, own)).all()
    assert [one["trained_on_this_set"] for one in on_dev.values()] == [0, 0, 0, 1, 1]
    assert [one["calibrated"] for one in on_dev.values()] == [0, 0, 0, 1, 0]


def test_session_compensation(small_job, tmp_path):
    system = "systems={gmm={kind='gmm-ubm', norm='none', lfa={rank=2, iterations=1}}}"
    run(small_job, tmp_path, "ubm.iterations=1", system)
    hand = ByHand(small_job, ubm := stored(tmp_path)[0])
    [path] = tmp_path.glob("store/updated_loadings/*")
    loadings = Shard(path.parent, path.stem).read()["loadings"] * np.sqrt(ubm.variances)

    def compensated(segment):
        frames = hand.frames(segment=segment)
        posteriors = oracles.posteriors(ubm, frames)
        counts, scaled = posteriors.sum(0), loadings / ubm.variances
        precision = np.eye(2) + np.einsum("c,icd,jcd->ij", counts, scaled, loadings)
        pulls = np.einsum("icd,cd->i", scaled, posteriors.T @ frames - counts[:, None] * ubm.means)
        return frames - posteriors @ np.tensordot(np.linalg.solve(precision, pulls), loadings, 1)

    own = np.vstack([compensated(f"synthetic018-0-{take}") for take in (0, 1)])
    means, test = oracles.adapted_means(ubm, own, 16), "synthetic018-1-0"
    expected = oracles.top_n_ratio(ubm, means, compensated(test), 5)
    assert scores(tmp_path, "eval/gmm")["synthetic018", test] == pytest.approx(expected, abs=2e-3)
