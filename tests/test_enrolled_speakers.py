"""Enrolled speakers cannot be recomputed, so no later command may lose them."""

import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import soundfile

from spkrec_mpi.data.synthetic import Synthetic, write_corpus
from spkrec_mpi.data.voices import RATE, Voice
from spkrec_mpi.trained import Recogniser, UserError
from spkrec_mpi.trained.speakers import get_speaker_file, read_speaker
from tests.running import IDENTIFY, SMALL_JOB, cli, read_list, rewrite, run, scores

ANNA, BEN = "synthetic018", "synthetic019"


@pytest.fixture
def audio(small_job):
    """Paths by segment."""
    corpus = small_job.parent / "corpus"
    rows = read_list(corpus / "segments.tsv").select("segment", "path").rows()
    return {segment: corpus / path for segment, path in rows}


@pytest.fixture
def run_directory(reference, audio, tmp_path):
    """A finished run in which anna is enrolled."""
    directory = shutil.copytree(reference, tmp_path / "run")
    enrol(directory, "anna", audio, ANNA)
    return directory


def enrol(directory, name, audio, speaker, system=None, **options):
    files = [audio[f"{speaker}-0-{take}"] for take in (0, 1)]
    return Recogniser(directory, system).enrol(name, *files, **options)


def verify_anna(directory, audio, system=None):
    return Recogniser(directory, system).verify("anna", audio[f"{ANNA}-1-0"])


def list_parts(directory):
    return sorted(path.name for path in directory.glob("system/parts/*/*"))


@pytest.mark.parametrize(
    "override",
    [
        "ubm.components=6",
        "systems.sklr.functions=5",
        "systems={sklr.kind='svm'}",
        "systems.cosine={}",
        "keep_system=false",
    ],
)
def test_speaker_keeps_verdicts_after_another_run(small_job, run_directory, audio, override):
    systems = [None, "gmm"]
    expected = [verify_anna(run_directory, audio, system) for system in systems]
    run(small_job, run_directory, override)
    cli("clean", run_directory, "--yes")
    shutil.rmtree(run_directory / "store")
    assert [verify_anna(run_directory, audio, system) for system in systems] == expected


def test_new_speakers_use_the_latest_system_beside_earlier_ones(small_job, run_directory, audio):
    test = f"{ANNA}-1-0"
    anna_score = verify_anna(run_directory, audio).score
    run(small_job, run_directory, "ubm.components=6")
    enrol(run_directory, "anna again", audio, ANNA, gender="f")
    latest_score = scores(run_directory, "eval/fusion")[ANNA, test]
    run(small_job, run_directory, "ubm.components=5")
    verdicts = Recogniser(run_directory).identify(audio[test])
    actual = {verdict.speaker: verdict.score for verdict in verdicts}
    assert actual == pytest.approx({"anna": anna_score, "anna again": latest_score}, abs=1e-5)


def test_previous_system_is_removed_with_its_last_speaker(small_job, run_directory, tmp_path):
    for component_count in (5, 6):
        run(small_job, run_directory, f"ubm.components={component_count}")
    assert len(list(run_directory.glob("system/previous/*"))) == 1
    Recogniser(run_directory).remove("anna")
    run(small_job, run_directory, "ubm.components=6")
    run(small_job, tmp_path / "fresh", "ubm.components=6")
    assert list(run_directory.glob("system/previous/*")) == []
    assert list_parts(run_directory) == list_parts(tmp_path / "fresh")


def test_identification_run_is_refused_where_speakers_are_enrolled(small_job, run_directory):
    with pytest.raises(UserError, match=r"holds 1 enrolled speakers.*another --out"):
        run(small_job, run_directory, *IDENTIFY)


def test_enrolment_with_a_replaced_system_is_refused(small_job, run_directory, audio):
    recogniser = Recogniser(run_directory)
    verify_anna(run_directory, audio)
    recogniser.remove("anna")
    run(small_job, run_directory, "systems.sklr.functions=5")
    with pytest.raises(UserError, match="a run has replaced the system"):
        recogniser.enrol("ben", audio[f"{BEN}-0-0"])


def test_unusable_speakers_do_not_block_identification(run_directory, audio):
    enrol(run_directory, "gmm only", audio, BEN, system="gmm")
    enrol(run_directory, "corrupt", audio, BEN)
    get_speaker_file(run_directory / "system", "corrupt").path.write_bytes(b"")
    result = cli("identify", run_directory, audio[f"{ANNA}-1-0"], "--json")
    assert [verdict["speaker"] for verdict in json.loads(result.stdout)] == ["anna"]
    assert "'gmm only' was enrolled without the system fusion" in result.stderr
    assert "damaged" in result.stderr


def test_only_one_of_concurrent_enrolments_succeeds(run_directory, audio):
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(enrol, run_directory, "ben", audio, BEN) for _ in range(4)]
    errors = [str(future.exception()) for future in futures if future.exception()]
    assert errors == ["'ben' is enrolled already; use another name, or --replace"] * 3


def test_replacing_one_system_keeps_the_other_models(run_directory, audio):
    before = {system: verify_anna(run_directory, audio, system) for system in ("gmm", "sklr")}
    enrol(run_directory, "anna", audio, BEN, system="gmm", replace=True)
    assert verify_anna(run_directory, audio, "sklr") == before["sklr"]
    assert verify_anna(run_directory, audio, "gmm").score != before["gmm"].score


def test_speaker_file_is_private_and_synced(run_directory, audio, monkeypatch):
    synced_inodes = []
    monkeypatch.setattr(os, "fsync", lambda file: synced_inodes.append(os.fstat(file).st_ino))
    (run_directory / "system/speakers").chmod(0o755)
    enrol(run_directory, "ben", audio, BEN)
    path = get_speaker_file(run_directory / "system", "ben").path
    assert synced_inodes == [path.stat().st_ino, path.parent.stat().st_ino]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700


def keep_one_female_background_speaker(corpus):
    is_removed = (pl.col("part") == "background") & (pl.col("gender") == "f")
    is_removed &= pl.col("speaker") != "synthetic000"
    rewrite(corpus / "segments.tsv", lambda rows: rows.filter(~is_removed))


def test_gender_is_detected_with_few_background_sessions(job, corpus, audio, tmp_path):
    keep_one_female_background_speaker(corpus)
    run(job, tmp_path)
    expected = scores(tmp_path, "eval/fusion")
    for speaker, gender in [(ANNA, "f"), (BEN, "m")]:
        assert enrol(tmp_path, speaker, audio, speaker) == {"gender": gender}
        verdict = Recogniser(tmp_path).verify(speaker, audio[f"{speaker}-1-0"])
        assert verdict.score == pytest.approx(expected[speaker, f"{speaker}-1-0"], abs=1e-5)


def test_undetectable_label_must_be_stated(job, corpus, audio, tmp_path):
    keep_one_female_background_speaker(corpus)
    rewrite(corpus / "segments.tsv", lambda rows: rows.with_columns(accent="gender"))
    run(job, tmp_path, "cohort.by=accent")
    with pytest.raises(UserError, match=r"cannot detect the accent.*--label accent=VALUE"):
        enrol(tmp_path, "anna", audio, ANNA)
    assert enrol(tmp_path, "anna", audio, ANNA, labels={"accent": "f"}) == {"accent": "f"}


def test_start_of_zero_is_the_start_of_an_array(run_directory):
    rng = np.random.default_rng(0)
    source = Voice.draw(True, rng).in_session(rng).speak(3, rng), RATE
    recogniser = Recogniser(run_directory)
    assert recogniser.verify("anna", source, start=0.0) == recogniser.verify("anna", source)


def test_background_speaker_is_recognised_by_voice(tmp_path):
    size = Synthetic(background_speakers=100, test_speakers=4, sessions=2, files=2, seconds=3)
    write_corpus(size, 0, tmp_path / "corpus")
    (tmp_path / "job.toml").write_text(SMALL_JOB)
    run(tmp_path / "job.toml", tmp_path / "run", "ubm.components=64", "shard_seconds=300")
    recogniser = Recogniser(tmp_path / "run")
    matches = {}
    for number in [*range(8), *range(100, 108)]:
        paths = sorted(tmp_path.glob(f"corpus/audio/synthetic{number:03}/day0/*"))
        recogniser.enrol(f"alias {number}", *map(soundfile.read, paths))  # arrays have no mark
        speaker = read_speaker(get_speaker_file(tmp_path / "run/system", f"alias {number}"))
        matches[number] = next(iter(speaker.models.values())).background_speaker
    assert [matches[number] for number in range(100, 108)] == [None] * 8
    assert sum(matches[number] == f"synthetic{number:03}" for number in range(8)) >= 6
