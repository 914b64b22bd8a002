"""The shipped jobs' accuracy on libritel's eval set."""

import json

import pytest

from tests.running import cli, spkrec


@pytest.fixture(scope="module")
def ran(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")

    def ran(job, ranks=None):
        if not (folder / job).exists():
            places = (
                "--corpus",
                data / "libritel",
                "--out",
                folder / job,
                "--store",
                folder / "store",
            )
            done = spkrec("run", job, *places, ranks=ranks)
            assert done.returncode == 0, done.stderr
        return folder / job, json.loads((folder / job / "metrics.json").read_text())["sets"]["eval"]

    return ran


def test_baseline(ran):
    _, found = ran("baseline", ranks=3)
    for system, most in {"gmm": 0.123, "sklr": 0.13, "fusion": 0.12}.items():
        assert found[system]["eer"] <= most
    assert found["fusion"]["act_dcf"] < 1.2 * found["fusion"]["min_dcf"]


def test_best(ran):
    found = ran("best")[1]["fusion"]
    assert found["eer"] <= 0.062 and found["min_dcf_unnormalised"] <= 0.0235
    assert found["act_dcf"] < 1.15 * found["min_dcf"] and found["cllr"] < found["min_cllr"] + 0.03


def test_embeddings_alone_and_with_best(ran, data, tmp_path):
    (best, _), (net, found) = ran("best"), ran("embeddings")
    assert found["fusion"]["eer"] <= 0.071
    dev, keys = (one / "scores/dev/fusion.tsv" for one in (best, net)), data / "libritel"
    applied = [word for one in (best, net) for word in ("--apply", one / "scores/eval/fusion.tsv")]
    cli("fuse", *dev, "--key", keys / "dev/trials.tsv", *applied, "--out", tmp_path / "both")
    assert (
        json.loads(cli("eval", tmp_path / "both", keys / "eval/trials.tsv", "--json").stdout)["eer"]
        <= 0.058
    )


@pytest.mark.long
def test_classic(ran):
    found = ran("classic")[1]["fusion"]
    assert found["eer"] <= 0.089 and found["min_dcf_unnormalised"] <= 0.03
    assert found["act_dcf"] < 1.2 * found["min_dcf"]


@pytest.mark.long
def test_ivector(ran):
    assert ran("ivector")[1]["plda"]["eer"] <= 0.11
