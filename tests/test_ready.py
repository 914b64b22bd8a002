import struct

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from spkrec_mpi.data.audio import Clip, measure, read_frames, read_samples
from spkrec_mpi.data.kaldi_archive import read_archive
from spkrec_mpi.errors import UserError
from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.trained import Recogniser
from tests.running import cli, read_list, rewrite, run, scores

FRAMES = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)


def archive(path):
    with path.open("rb") as raw:
        return dict(read_archive(raw))


def binary(frames):
    return b"\0BFM " + struct.pack("<BiBi", 4, len(frames), 4, frames.shape[1]) + frames.tobytes()


def htk(frames, order=">", kind=9):
    header = struct.pack(f"{order}iihh", len(frames), 100_000, 4 * frames.shape[1], kind)
    return header + frames.astype(f"{order}f4").tobytes()


def test_kaldis_own_archives(data):
    folder = data / "formats/kaldi"
    for one, reference in [
        ("feat1_c1", "feat1_uc1"),
        ("feat1_c3", "feat1_uc3"),
        ("vec1_t", "vec1_b"),
    ]:
        found, expected = (archive(folder / f"{name}.ark") for name in (one, reference))
        assert found.keys() == expected.keys() and len(found) == 3
        for key in found:
            assert_allclose(
                found[key], expected[key], rtol=1e-5, atol=1e-4
            )  # float32's rounding at 100
    for name in ("feat1_b", "vec1_b"):
        whole = archive(folder / f"{name}.ark")
        for key, place in map(str.split, (folder / f"{name}.scp").read_text().splitlines()):
            assert_array_equal(read_frames(Clip(f"{folder}/{place}")), np.atleast_2d(whole[key]))
    plain, coarse = (archive(folder / f"feat1_{name}.ark") for name in ("b", "c3"))
    assert all(abs(plain[key] - coarse[key]).max() < 0.01 for key in plain)


def test_htks_own_files(data):
    for path in (data / "formats/htk").glob("test.wav.*"):
        expected = np.fromfile(path, ">f4", offset=12).reshape(142, -1)
        assert_array_equal(read_frames(Clip(str(path))), expected)
        assert measure(str(path)) == pytest.approx((1.42, 1, expected.shape[1]))


def test_every_form_gives_the_same_frames(tmp_path):
    text = "\n".join(" ".join(map(repr, row)) for row in FRAMES.tolist())
    scales, shifts = np.full(4, 8000, ">f4"), np.full(4, 100, ">f4")
    codes = (FRAMES * scales - shifts).round().astype(">i2")
    packed = struct.pack(">iihh", 34, 100_000, 8, 0o2006) + scales.tobytes() + shifts.tobytes()
    forms = {
        "a.ark:2": b"a " + binary(FRAMES),
        "t.ark:2": f"a  [\n{text} ]\n".encode(),
        "big": htk(FRAMES),
        "little": htk(FRAMES, "<"),
        "packed": packed + codes.tobytes(),
    }
    for name, content in forms.items():
        (tmp_path / name.partition(":")[0]).write_bytes(content)
    np.save(tmp_path / "a.npy", np.asfortranarray(FRAMES, float))
    for name in [*forms, "a.npy"]:
        found = read_frames(Clip(f"{tmp_path}/{name}", start=0.05, end=0.2))
        assert_allclose(found, FRAMES[5:20], atol=1e-4 * (name == "packed"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (htk(FRAMES)[:-4], "cut short"),
        (binary(FRAMES)[:-4], "cut short"),
        (htk(FRAMES * np.nan), "not numbers"),
        (np.array([{}]), "not a whole NumPy array"),
        (np.zeros((2, 3, 4)), "not frames by dimensions"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_faults_are_named(tmp_path, content, message):
    path = tmp_path / "a.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(UserError, match=message):
        measure(str(path))


def test_a_kaldi_archive_stands_in_for_the_audio(job, corpus, reference, tmp_path):
    places, content = [], b""
    for name, path in read_list(corpus / "segments.tsv").select("segment", "path").rows():
        content += f"{name} ".encode()
        places.append(f"feats.ark:{len(content)}")
        content += binary(
            Mfcc(normalise="none").extract(read_samples(Clip(f"{corpus}/{path}"), 8000))
        )
    (corpus / "feats.ark").write_bytes(content)
    rewrite(corpus / "segments.tsv", lambda rows: rows.with_columns(path=pl.Series(places)))
    run(job, out := tmp_path / "out", "shard_seconds=20")
    assert 'kind = "ready"' in (out / "resolved.toml").read_text()
    found, expected = (np.array([*scores(one, "eval/gmm").values()]) for one in (out, reference))
    assert np.corrcoef(found, expected)[0, 1] > 0.9  # the tasks differ, and so the UBM's start
    Recogniser(out).enrol("anna", read_frames(Clip(f"{corpus}/{places[0]}")))
    assert "ratio" in cli("verify", out, "anna", f"{corpus}/{places[0]}").stdout
    with pytest.raises(UserError, match="gives 4 values a frame, and not 41"):
        Recogniser(out).verify("anna", FRAMES)
    with pytest.raises(UserError, match="each front end needs the kind 'ready'"):
        run(job, out, "features={mfcc={}, plp={}}", "systems.gmm.features=['plp']")

    np.save(corpus / "odd.npy", FRAMES)
    rewrite(
        corpus / "segments.tsv",
        lambda rows: rows.with_columns(path=pl.Series([*places[:-1], "odd.npy"])),
    )
    with pytest.raises(UserError, match=r"odd\.npy: holds features of 4 values a frame, and most"):
        run(job, out)


def test_start_of_zero_selects_from_the_first_frame(tmp_path):
    np.save(path := tmp_path / "a.npy", FRAMES)
    assert_array_equal(read_frames(Clip(str(path), start=0.0, end=0.03)), FRAMES[:3])
