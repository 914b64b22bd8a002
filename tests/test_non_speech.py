"""Sounds other than speech must not decide a result."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr

from benchmarks.sounds import RATE, apply_gsm, generate_sounds
from spkrec_mpi.data.voices import Voice
from spkrec_mpi.features import sound_classifier
from spkrec_mpi.features.non_speech import FRAME_SECONDS, remove_non_speech
from spkrec_mpi.store import Shard
from spkrec_mpi.trained import Recogniser, UserError
from tests.running import cli, read_list, run, scores

SOUNDS = generate_sounds(np.random.default_rng(1))
CODINGS = {"plain": np.asarray, "gsm": apply_gsm}


@pytest.fixture(scope="module")
def utterances(data):
    """Some of libritel's dev files."""
    paths = read_list(data / "libritel/segments.tsv").filter(part="dev")["path"][::40]
    return [soundfile.read(data / "libritel" / path)[0] for path in paths]


def filter_samples(samples, rate=RATE):
    return remove_non_speech(np.float32(samples - samples.mean()), rate)


def generate_voice(seconds):
    rng = np.random.default_rng(0)
    return Voice.draw(True, rng).in_session(rng).speak(seconds, rng)


def test_logits_match_a_convolution_in_float64():
    weights = sound_classifier._load_weights()
    features = np.random.default_rng(0).normal(size=(90, len(weights["input"])))
    hidden = np.maximum(features @ weights["input"] + weights["input_bias"], 0)
    for layer, dilation in enumerate(sound_classifier.DILATIONS):
        windows = np.lib.stride_tricks.sliding_window_view(hidden, 2 * dilation + 1, axis=0)
        update = np.einsum("fit,tio->fo", windows[:, :, ::dilation], weights["taps"][layer])
        hidden = windows[:, :, dilation] + np.maximum(update + weights["tap_biases"][layer], 0)
    expected = hidden @ weights["output"] + weights["output_bias"]
    actual = sound_classifier.compute_logits(weights, features.astype(np.float32))
    np.testing.assert_allclose(actual, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("sound", SOUNDS)
def test_sound_alone_holds_no_speech(sound, coding):
    assert filter_samples(CODINGS[coding](SOUNDS[sound])).speech_seconds == 0


@pytest.mark.parametrize("sound", SOUNDS)
def test_inserted_sound_adds_little_to_real_speech(utterances, sound):
    changes = []
    for index, utterance in enumerate(utterances[:12]):
        mixed = np.insert(utterance, len(utterance) * (index % 3) // 2, SOUNDS[sound])
        changes.append(len(filter_samples(mixed).samples) - len(filter_samples(utterance).samples))
    assert -0.6 < np.mean(changes) / RATE < 0.05


@pytest.mark.parametrize(("snr_db", "gain"), [(np.inf, 1), (np.inf, 0.02), (10, 1), (3, 1)])
def test_real_speech_is_retained(utterances, snr_db, gain):
    rng = np.random.default_rng(0)
    retained_count = 0
    for utterance in utterances:
        noise = rng.normal(0, utterance.std() * 10 ** (-snr_db / 20), len(utterance))
        retained_count += len(filter_samples(gain * (utterance + noise)).samples)
    assert retained_count > 0.96 * sum(map(len, utterances))


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_beep_is_cut_at_any_rate(rate):
    voice = generate_voice(4)
    samples = soxr.resample(np.concatenate([SOUNDS["beep"], voice]), RATE, rate)
    assert len(filter_samples(samples, rate).samples) / rate == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("length", [1, 159, 160, 161, 700])
def test_very_short_audio_holds_no_speech(length):
    assert filter_samples(generate_voice(1)[:length]).speech_seconds == 0


def test_verdict_states_the_speech_and_sounds_are_refused(reference, tmp_path):
    system = shutil.copytree(reference / "system", tmp_path / "system")
    voice = generate_voice(3)
    soundfile.write(tmp_path / "call.wav", np.append(SOUNDS["ring tone"], voice), RATE)
    soundfile.write(tmp_path / "ring.wav", SOUNDS["ring tone"], RATE)
    cli("enrol", system, "anna", tmp_path / "call.wav")
    verdict = json.loads(cli("verify", system, "anna", tmp_path / "call.wav", "--json").stdout)
    assert 2 < verdict["speech_seconds"] < 3 + FRAME_SECONDS
    text = cli("verify", system, "anna", tmp_path / "call.wav").stdout
    assert f"{verdict['speech_seconds']:.2f} s of speech" in text
    for command in (["enrol", system, "ring"], ["verify", system, "anna"], ["identify", system]):
        result = cli(*command, tmp_path / "ring.wav", fails=True)
        assert "ring.wav: only 0.00 s of speech" in result.stderr


def test_run_names_a_segment_without_speech(job, corpus, tmp_path):
    path = next(corpus.glob("audio/synthetic018/day1/*-0.wav"))
    soundfile.write(path, SOUNDS["DTMF"], RATE)
    with pytest.raises(UserError, match=rf"segments.tsv:\d+: .*{path.name}: only 0.00 s of speech"):
        run(job, tmp_path)
    assert run(job, tmp_path, "features.mfcc.non_speech=keep")["sets"]["eval"]["fusion"]["targets"]


def test_run_and_verify_leave_sounds_out_of_the_duration(job, corpus, tmp_path):
    paths = sorted(corpus.glob("audio/synthetic018/*/*"))
    for path in paths:
        soundfile.write(path, np.append(soundfile.read(path)[0], SOUNDS["dial tone"]), RATE)
    run(job, tmp_path, "fusion.measures=['duration']")
    recogniser = Recogniser(tmp_path)
    recogniser.enrol("anna", *paths[:2], gender="f")
    expected = scores(tmp_path, "eval/fusion")["synthetic018", paths[2].stem]
    assert recogniser.verify("anna", paths[2]).score == pytest.approx(expected, abs=1e-5)
    shards = tmp_path.glob("store/log_durations/*.h5")
    longest = max(Shard(path.parent, path.stem).read()["measure"].max() for path in shards)
    assert np.exp(longest) == pytest.approx(6, abs=0.2)  # two enrolment files of 3 s
