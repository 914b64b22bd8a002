import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import soundfile

from spkrec_mpi.trained import Recogniser, UserError
from tests.running import IDENTIFY, cli, read_list, rewrite, run, scores

NORMS = ", ".join(f"{one}={{kind='gmm-ubm', norm='{one}'}}" for one in "none z zt s as at".split())  # noqa: SIM905
JOBS = {
    "baseline": (),
    "norms": (f"systems={{{NORMS}, svm.norm='zt'}}", "cohort.top=4"),
    "classic": ("split_by=gender", "features={mfcc={}, lpcc={}}", "systems.sklr.nap.rank=3"),
    "joined": (
        "features={mfcc={}, plp={}}",
        "mapping.by=gender",
        "systems={svm.join='vectors', gmm={components=4, join='frames'}}",
        "fusions.both={kind='maximum', inputs='isotonic'}",
        "fusion={kind='spline', systems=['both', 'gmm']}",
    ),
    "frames": ("systems={frame-sklr={frames=100, impostor_frames=300, functions=20}}",),
}


@pytest.fixture(scope="module")
def files(small_job):
    rows = read_list(small_job.parent / "corpus/segments.tsv").select("segment", "path").rows()
    return {name: small_job.parent / "corpus" / path for name, path in rows}


@pytest.fixture
def system(reference, tmp_path):
    return shutil.copytree(reference / "system", tmp_path / "moved")


def enrolment(files, speaker):
    return [files[f"{speaker}-0-{take}"] for take in (1, 0)]


@pytest.mark.parametrize("name", JOBS)
def test_verify_gives_the_runs_scores_without_the_run(small_job, files, tmp_path, name):
    summary = run(small_job, out := tmp_path / "run", *JOBS[name])
    shutil.rmtree(out / "store")
    moved = (out / "system").rename(tmp_path / "moved")
    for speaker, gender in [("synthetic018", "Female"), ("synthetic019", "m")]:
        Recogniser(moved).enrol(f"../{speaker}", *enrolment(files, speaker), gender=gender)
    for system in summary["sets"]["eval"]:
        recogniser, expected = Recogniser(moved, system), scores(out, f"eval/{system}")
        for trial in [("synthetic018", "synthetic018-1-0"), ("synthetic019", "synthetic021-1-1")]:
            verdict = recogniser.verify(f"../{trial[0]}", files[trial[1]])
            assert verdict.score == pytest.approx(expected[trial], abs=1e-5)
            assert verdict.threshold == summary["sets"]["eval"][system]["threshold"]
            assert (verdict.llr is None) == (system not in ("fusion", "both"))


@pytest.mark.parametrize("norm", ["t", "zt"])
def test_a_background_speaker_is_not_their_own_impostor(small_job, files, tmp_path, caplog, norm):
    systems = f"systems={{gmm={{kind='gmm-ubm', norm='{norm}'}}, svm.norm='{norm}'}}"
    run(small_job, tmp_path, systems, "ubm.components=512")
    recogniser, speakers = Recogniser(tmp_path), [f"synthetic00{number}" for number in range(6)]
    for speaker in speakers:
        recogniser.enrol(f"not {speaker}", *enrolment(files, speaker))  # known by their files
        assert f"the background speaker '{speaker}'" in caplog.text
    tests = {one: files[f"{one}-1-0"] for one in speakers}
    for system in ("gmm", "svm"):  # in deviations of the cohort
        own = [Recogniser(tmp_path, system).verify(f"not {one}", tests[one]) for one in speakers]
        assert np.median([one.score for one in own]) > 1.2
    arrays = list(map(soundfile.read, enrolment(files, speakers[0])))
    recogniser.enrol("Synthetic000", *arrays)  # by their name
    recogniser.enrol("unknown", *arrays)
    found = {one.speaker: one.score for one in recogniser.identify(tests[speakers[0]], 99)}
    assert found["Synthetic000"] == pytest.approx(found["not synthetic000"], abs=1e-3)
    assert found["unknown"] < found["Synthetic000"]


def test_the_verbs(system, reference, files):
    for number in range(18, 22):
        told = cli("enrol", system, name := f"synthetic0{number}", *enrolment(files, name)).stdout
        assert f"gender {'fm'[number % 2]} (detected)" in told
    test, expected = "synthetic020-1-0", scores(reference, "eval/fusion")
    found = json.loads(cli("verify", system, "synthetic020", files[test], "--json").stdout)
    assert found["llr"] == pytest.approx(expected["synthetic020", test], abs=1e-5)
    assert found["threshold"] == pytest.approx(np.log(9.9))
    assert found["accept"] == (found["llr"] >= found["threshold"])
    strict = cli("verify", system, "synthetic020", files[test], "--p-target", 1e-9).stdout
    assert strict.startswith("reject") and "Ptar 1e-09" in strict

    best = json.loads(cli("identify", system, files[test], "-n", 4, "--json").stdout)
    assert len(best) == 4
    assert {one["speaker"]: one["llr"] for one in best}["synthetic020"] == found["llr"]
    assert [one["llr"] for one in best] == sorted((one["llr"] for one in best), reverse=True)
    refusal = cli("enrol", system, name, files[test], fails=True).stderr
    assert "enrolled already" in refusal and "--replace" in refusal
    assert "name comes before" in cli("enrol", system, files[test], files[test], fails=True).stderr
    assert "on 4 files" in cli("enrol", system, "anna", files[test].parents[1]).stdout
    assert "no audio" in cli("enrol", system, "ben", system, fails=True).stderr
    cli("speakers", system, "--remove", "synthetic018")
    assert cli("speakers", system).stdout.split() == ["anna", "synthetic019", "synthetic020", name]
    assert "did you mean" in cli("verify", system, "synthetic02", files[test], fails=True).stderr
    assert "No such file" in cli("verify", system, name, "gone.wav", fails=True).stderr


def test_an_accent_may_be_typed_either_way(system, files):
    recogniser, whole, apart = Recogniser(system), "Zo\u00eb", "Zoe\u0308"
    recogniser.enrol(apart, *enrolment(files, "synthetic018"))
    test = files["synthetic018-1-0"]
    assert recogniser.verify(whole, test).score == recogniser.verify(apart, test).score
    with pytest.raises(UserError, match="enrolled already"):
        recogniser.enrol(whole, test)


def test_arrays_are_like_files(system, files, tmp_path):
    recogniser, path = Recogniser(system), files["synthetic018-1-0"]
    recogniser.enrol("anna", *map(soundfile.read, enrolment(files, "synthetic018")))
    samples, rate = soundfile.read(path, dtype="int16")
    call = np.array([samples[::-1], samples])
    soundfile.write(tmp_path / "call.flac", call.T, rate)
    expected = recogniser.verify("anna", path, start=0.5)
    assert recogniser.verify("anna", (samples, rate), start=0.5) == expected
    assert recogniser.verify("anna", (call, rate), channel=2, start=0.5) == expected
    assert recogniser.verify("anna", tmp_path / "call.flac", channel="B", start=0.5) == expected
    for source, message in [
        (samples, "samples and their rate"),
        ((rate, samples), "samples first"),
        ([path, path], "a recording is a path"),
        ((call, rate), "2 different channels.*--channel"),
        ((0 * samples, rate), "0.00 s of speech"),
        ((np.nan * samples, rate), "not numbers"),
    ]:
        with pytest.raises(UserError, match=message):
            recogniser.verify("anna", source)
    recogniser.remove("anna")
    assert recogniser.speakers == []


def test_new_audio_is_treated_as_the_corpus_is(job, corpus, files, tmp_path):
    segments = corpus / "segments.tsv"
    rewrite(segments, lambda rows: rows.drop("gender").with_columns(channel=pl.lit("mix")))
    run(job, tmp_path, "systems={gmm-ubm={}}")
    recogniser, (samples, rate) = Recogniser(tmp_path), soundfile.read(files["synthetic018-1-0"])
    recogniser.enrol("anna", call := (np.array([samples, samples[::-1] / 9]), rate))
    assert recogniser.verify("anna", call) == recogniser.verify("anna", call, channel="mix")
    with pytest.raises(UserError, match="does not go by gender"):
        recogniser.enrol("ben", call, gender="m")


def test_a_measure_from_the_trial_lists_is_not_known_of_new_audio(job, corpus, files, tmp_path):
    for path in corpus.glob("*/trials.tsv"):
        rewrite(path, lambda rows: rows.with_columns(duration=np.arange(len(rows))))
    run(job, tmp_path, "fusion.measures=['duration']")
    Recogniser(tmp_path).enrol("anna", *enrolment(files, "synthetic018"))
    with pytest.raises(UserError, match="fusion needs each trial's duration"):
        Recogniser(tmp_path).verify("anna", files["synthetic018-1-0"])


def test_damage_and_later_versions_are_named(system, files):
    for path in system.glob("parts/ubm_update/*"):
        path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(UserError, match=r"ubm_update.*damaged or gone"):
        Recogniser(system).enrol("anna", files["synthetic018-1-0"])
    text = (system / "system.json").read_text()
    for changed, message in [
        (text.replace('"format_version": 2', '"format_version": 3'), "upgrade"),
        (text.replace('"ubm_update/', '"../ubm_update/'), "damaged"),
        (text[:99], "damaged"),
    ]:
        (system / "system.json").write_text(changed)
        with pytest.raises(UserError, match=message):
            Recogniser(system)


def test_an_identification_run_knows_its_speakers(small_job, files, tmp_path):
    summary = run(small_job, tmp_path, *IDENTIFY)
    for system in summary["sets"]["identify-test"]:
        expected, test = scores(tmp_path, f"identify-test/{system}"), "synthetic020-1-0"
        best = Recogniser(tmp_path, system).identify(files[test], 99)
        found = {(one.speaker, test): one.score for one in best}
        assert found == pytest.approx(
            {one: expected[one] for one in expected if one[1] == test}, abs=1e-5
        )
    assert "only identifies" in cli("enrol", tmp_path, "anna", files[test], fails=True).stderr


def test_it_loads_nothing_heavy():
    program = "import sys, spkrec_mpi.cli, spkrec_mpi.trained; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"polars", "matplotlib", "scipy", "sklearn", "av", "mpi4py"} & set(loaded)
