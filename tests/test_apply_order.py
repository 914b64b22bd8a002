"""`fuse` refuses `--apply` files in the wrong order, and accepts a domain shift."""

import gzip

import numpy as np
import pytest

from tests.running import cli

IS_TARGET = np.arange(2000) % 10 == 0


def write_scores(path, scale=1.0, offset=0.0, separation=3.0):
    rng = np.random.default_rng(list(path.name.encode()))
    scores = scale * rng.normal(separation * IS_TARGET) + offset
    rows = enumerate(zip(scores, np.where(IS_TARGET, "target", "nontarget"), strict=True))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"m t{index} {score:f} {label}\n" for index, (score, label) in rows))
    return path


def run_fuse(training, applied, *options, fails=False):
    output = training[0].with_name("fused.tsv")
    apply_options = [token for path in applied for token in ("--apply", path)]
    return cli("fuse", *training, *apply_options, "--out", output, *options, fails=fails)


@pytest.mark.parametrize(
    ("template", "systems"),
    [
        ("{system}.{part}", ["a", "b"]),
        ("{part}{system}.txt", ["1", "2", "3"]),
        ("{part}{system}", ["Gmm", "Svm"]),
        ("runs/{system}/scores/{part}/fusion.tsv", ["best", "baseline"]),
        ("{part}/{system}.tsv", ["gmm", "gmm-ubm"]),
    ],
)
def test_paths_reveal_the_order(tmp_path, template, systems):
    training, applied = (
        [write_scores(tmp_path / template.format(system=name, part=part)) for name in systems]
        for part in ("dev", "eval")
    )
    rotated = [*applied[1:], applied[0]]
    error = run_fuse(training, rotated, fails=True).stderr
    assert "by their paths" in error
    assert " ".join(f"--apply {path}" for path in applied) in error
    assert not list(tmp_path.rglob("fused.tsv"))
    run_fuse(training, applied)
    run_fuse(training, rotated, "--keep-order")
    run_fuse(training, rotated, "--kind", "average")


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.5, 0), (2, 3)])
def test_distributions_reveal_the_order_under_a_shift(tmp_path, scale, offset):
    training = [write_scores(tmp_path / "a"), write_scores(tmp_path / "b", scale=2)]
    applied = [
        write_scores(tmp_path / "x", scale, offset),
        write_scores(tmp_path / "y", 2 * scale, offset),
    ]
    run_fuse(training, applied)
    assert "by their score distributions" in run_fuse(training, applied[::-1], fails=True).stderr


@pytest.mark.parametrize("shift", [{"scale": 2}, {"offset": -4}, {"separation": 0.5}])
def test_shift_of_a_single_system_is_accepted(tmp_path, shift):
    training = [write_scores(tmp_path / "a"), write_scores(tmp_path / "b", scale=2)]
    applied = [write_scores(tmp_path / "x", **shift), write_scores(tmp_path / "y", scale=2)]
    run_fuse(training, applied)


def test_order_of_real_spoofing_detectors(data, tmp_path):
    training = [tmp_path / name for name in "abc"]
    applied = [tmp_path / name for name in "xyz"]
    for index, source in enumerate(sorted(data.glob("scores/asvspoof*"))):
        lines = gzip.decompress(source.read_bytes()).splitlines(keepends=True)
        training[index].write_bytes(b"".join(lines[::8]))
        applied[index].write_bytes(b"".join(lines[1::8]))
    run_fuse(training, applied)
    assert "not in the order" in run_fuse(training, applied[::-1], fails=True).stderr
