"""What commit 5b3643f stored must open whole. The archive is never written again."""

import json
import shutil
from pathlib import Path

import pytest

from spkrec_mpi.trained import Recogniser
from spkrec_mpi.trained.format_v1 import compute_system_id
from tests.running import cli, read_list, run

OPEN_SET_JOBS = ["every-kind", "split", "defaults", "embeddings", "ready"]


@pytest.fixture
def archive(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path)
    return tmp_path


def read_expected(archive, job):
    """Return the suffix of the job's input files, and the released verdicts by system."""
    expected = json.loads((archive / "expected.json").read_text())[job]
    return expected["suffix"], expected["verdicts"]


@pytest.mark.parametrize("job", OPEN_SET_JOBS)
def test_enrolled_speakers_keep_their_verdicts(archive, job, instruction_set):
    suffix, verdicts_by_system = read_expected(archive, job)
    for system, verdicts in verdicts_by_system.items():
        recogniser = Recogniser(archive / job, system)
        assert recogniser.speakers == ["anna", "ben", "synthetic002"]
        for expected in verdicts:
            actual = recogniser.verify(expected["speaker"], archive / f"test{suffix}")
            assert actual.score == pytest.approx(expected["score"], abs=2e-3, rel=1e-3), system
            assert actual.threshold == pytest.approx(expected["threshold"])
            assert actual.accept == expected["accept"]


@pytest.mark.parametrize("job", OPEN_SET_JOBS)
def test_new_enrolments_score_like_released_ones(archive, job):
    suffix, _ = read_expected(archive, job)
    recogniser = Recogniser(archive / job)
    for name in ("anna", "ben"):
        gender = "f" if name == "anna" else None
        recogniser.enrol(f"{name} again", archive / f"{name}{suffix}", gender=gender)
    verdicts = recogniser.identify(archive / f"test{suffix}", 99)
    scores = {verdict.speaker: verdict.score for verdict in verdicts}
    for name in ("anna", "ben"):
        assert scores[f"{name} again"] == pytest.approx(scores[name], abs=5e-3, rel=1e-3)


def test_closed_set_keeps_its_scores(archive, instruction_set):
    _, verdicts_by_system = read_expected(archive, "closed-set")
    for system, verdicts in verdicts_by_system.items():
        actual = Recogniser(archive / "closed-set", system).identify(archive / "test.flac", 99)
        expected_scores = {verdict["speaker"]: verdict["score"] for verdict in verdicts}
        actual_scores = {verdict.speaker: verdict.score for verdict in actual}
        assert actual_scores == pytest.approx(expected_scores, abs=2e-3)


def test_score_files_keep_their_metrics(archive):
    run_directory = archive / "every-kind"
    metrics = json.loads((run_directory / "metrics.json").read_text())["sets"]["eval"]
    trials = read_list(run_directory / "scores/eval/fusion.tsv")
    is_target = trials["model"] == trials["segment"].str.head(len("synthetic000"))
    key = trials.select("model", "segment", label=is_target)
    key.write_csv(archive / "key.tsv", separator="\t")
    for system, expected in metrics.items():
        score_file = run_directory / f"scores/eval/{system}.tsv"
        summary = json.loads(cli("eval", score_file, archive / "key.tsv", "--json").stdout)
        for metric in ("eer", "min_dcf", "cllr"):
            assert summary[metric] == pytest.approx(expected[metric])


def test_released_speakers_survive_a_run_in_their_directory(archive, small_job):
    run_directory = archive / "defaults"
    expected = Recogniser(run_directory).identify(archive / "test.flac")
    for name in ("scores", "metrics.json"):  # so that the run need not tell who wrote them
        (run_directory / name).rename(archive / name)
    run(small_job, run_directory)
    assert json.loads((run_directory / "system/system.json").read_text())["format_version"] == 2
    assert Recogniser(run_directory).identify(archive / "test.flac") == expected


def test_system_id_spells_numbers_and_text_as_version_1_did():
    settings = {"features": ["\u00e4"], "kind": "sklr", "penalty": 1.0999999999999999e-07}
    settings |= {"functions": 31, "tolerance": 0.00013000000000000002}
    front_end = {"kind": "embeddings", "file": '\u00e9 "x".npz'}
    trained = {"parts": {}, "impostors": ["Zo\u00eb", "a\u2028\x7f\x01"]}
    system = {
        "analyses": [{"front_end": front_end, "shape": "a/b", "mapping": []}],
        "settings": settings,
        "split_by": "",
        "cohort_by": "gender",
        "cohort_top": 100,
        "partitions": {"": {"trained": trained, "cohorts": {}, "models": []}},
    }
    assert compute_system_id(system) == "sklr 6193ba2785a39c92f3ea6046ac8d67dd"
