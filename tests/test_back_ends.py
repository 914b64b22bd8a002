"""Whole jobs on i-vectors and embeddings."""

import json
import struct

import h5py
import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment import planning, tables
from spkrec_mpi.scoring.bounds import apply_bounds, compute_bounds
from spkrec_mpi.store import Shard
from spkrec_mpi.trained import Recogniser
from tests.running import read_list, rewrite, run, score_files, scores, spkrec, stages_to_run

EMBEDDED = "features={net.kind='embeddings'}"
NORMS = ("none", "z", "t", "s", "as")


@pytest.fixture
def vectors(corpus):
    """By segment; the corpus then has no audio."""
    rewrite(corpus / "segments.tsv", lambda rows: rows.drop("path"))
    random, rows = np.random.default_rng(0), read_list(corpus / "segments.tsv")
    means = {one: 2 + random.normal(size=20) for one in rows["speaker"]}
    found = {
        name: np.float32(random.normal(means[who]))
        for name, who in rows.select("segment", "speaker").rows()
    }
    np.savez(corpus / "embeddings.npz", ids=[*found][::-1], vectors=[*found.values()][::-1])
    return found


def test_adaptive_s_norm_of_cosines_by_hand(job, corpus, vectors, tmp_path):
    run(job, tmp_path, EMBEDDED, "systems={cosine.norm='as'}", "cohort.top=5")
    rows = read_list(corpus / "segments.tsv")
    background = rows.filter(part="background")
    centre = np.mean([vectors[one] for one in background["segment"]], 0)

    def unit(vector):
        return vector / np.linalg.norm(vector)

    def of(**which):
        return unit(sum(unit(vectors[one] - centre) for one in rows.filter(**which)["segment"]))

    model, test = of(session="synthetic018-0"), of(segment="synthetic020-1-1")
    women = background.filter(gender="f")
    sides = [
        np.sort([model @ of(segment=one) for one in women["segment"]])[-5:],
        np.sort([test @ of(session=one) for one in set(women["session"])])[-5:],
    ]
    expected = np.mean([(model @ test - one.mean()) / one.std() for one in sides])
    assert scores(tmp_path, "eval/cosine")["synthetic018", "synthetic020-1-1"] == pytest.approx(
        expected, abs=1e-4
    )


def test_tables_give_the_scores_of_single_vectors(job, vectors, tmp_path, monkeypatch):
    kinds = [f"{kind}-{norm}" for kind in ("cosine", "plda") for norm in NORMS]
    pairs = ((one, *one.split("-")) for one in kinds)
    systems = ", ".join(
        f"{one}={{kind='{kind}', norm='{norm}', wccn=0.3}}" for one, kind, norm in pairs
    )
    settings = EMBEDDED, f"systems={{{systems}}}", "cohort.top=5", "split_by=gender"
    monkeypatch.setattr(tables, "ROWS_A_TASK", 2)
    monkeypatch.setattr(tables, "TRIALS_A_TASK", 5)
    run(job, tmp_path / "tables", *settings)
    monkeypatch.setattr(planning, "NEEDS_COHORT", NORMS)
    run(job, tmp_path / "single", *settings)
    assert not (tmp_path / "single/store/scores").exists()
    for name in kinds:
        found, expected = (scores(tmp_path / one, f"eval/{name}") for one in ("tables", "single"))
        assert found == pytest.approx(expected, abs=1e-4)


def test_every_kind_of_file_and_back_end(job, corpus, vectors, tmp_path):
    np.savez(corpus / "each.npz", **vectors)
    with h5py.File(corpus / "two.h5", "w") as two, h5py.File(corpus / "each.h5", "w") as each:
        two.update({"segset": np.array([*vectors], "S"), "stat1": [*vectors.values()]})
        each.update(vectors)
    archive, script = b"", ""
    for name, vector in vectors.items():
        script += f"{name} a.ark:{len(archive) + len(name) + 1}\r\n"
        archive += f"{name} \0BFV \4".encode() + struct.pack("<i", 20) + vector.tobytes()
    (corpus / "a.ark").write_bytes(archive)
    (corpus / "a.scp").write_text(script)
    (corpus / "text").write_text(
        "".join(f"{name}  [ {' '.join(map(str, one))} ]\n" for name, one in vectors.items())
    )
    systems = "systems={cosine.lda.rank=50, plda.norm='zt', svm.wccn=0.5, sklr.nap.rank=2}"
    found = run(job, tmp_path / "npz", EMBEDDED, systems)["sets"]["eval"]
    assert all(one["eer"] < 0.2 for one in found.values())
    for name in ("each.npz", "two.h5", "each.h5", "a.ark", "a.scp", "text"):
        run(
            job,
            tmp_path / name,
            EMBEDDED,
            systems,
            f"features.net.file={name}",
            "keep_system=false",
        )
        assert score_files(tmp_path / name) == score_files(tmp_path / "npz")

    recogniser, trial = Recogniser(tmp_path / "npz"), ("synthetic018", "synthetic020-1-1")
    recogniser.enrol("anna", *(vectors[f"synthetic018-0-{take}"] for take in (0, 1)), gender="f")
    expected = scores(tmp_path / "npz", "eval/fusion")[trial]
    assert recogniser.verify("anna", vectors[trial[1]]).llr == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ids, rows: (ids[1:], rows[1:]), "has no vector for 'synthetic000-0-0'; its ids"),
        (lambda ids, rows: (ids + ids[:1], rows + rows[:1]), "has two vectors for"),
        (
            lambda ids, rows: (ids, [np.nan * rows[0], *rows[1:]]),
            "not finite, for 'synthetic000-0-0'",
        ),
        (lambda ids, rows: (ids, rows[1:]), "has 96 ids"),
        (lambda ids, rows: (np.array(ids, object), rows), "allow_pickle"),
    ],
)
@pytest.mark.parametrize("attempt", [run, stages_to_run])
def test_faulty_embeddings(job, corpus, vectors, tmp_path, attempt, change, message):
    ids, rows = change([*vectors], [*vectors.values()])
    np.savez(corpus / "embeddings.npz", ids=ids, vectors=rows)
    with pytest.raises(UserError, match=message):
        attempt(job, tmp_path, EMBEDDED, "systems={cosine={}}")


def test_settings_that_do_nothing_or_leave_nothing(job, vectors, tmp_path, caplog):
    run(job, tmp_path, EMBEDDED, "systems={cosine.ivector.rank=[5, 6]}")
    assert "systems.cosine: its vectors do not depend on ivector" in caplog.text
    for kind in ("cosine", "sklr"):
        with pytest.raises(UserError, match="would leave nothing of 20 dimensions"):
            run(job, tmp_path, EMBEDDED, f"systems={{{kind}.nap.rank=20}}")
    with pytest.raises(UserError, match="no column 'speakr'; did you mean"):
        run(job, tmp_path, EMBEDDED, "systems={cosine={}}", "fusion.measures=['speakr']")


def test_measures_are_inputs_of_the_fusion(job, corpus, vectors, tmp_path):
    settings = EMBEDDED, "systems={cosine.norm='none'}", "fusion.measures=['duration', 'test.snr']"
    random = np.random.default_rng(0)
    rewrite(corpus / "segments.tsv", lambda rows: rows.with_columns(snr=random.normal(size=96)))
    with pytest.raises(UserError, match="needs the column seconds"):
        run(job, tmp_path, *settings)
    rewrite(
        corpus / "segments.tsv", lambda rows: rows.with_columns(seconds=random.uniform(2, 9, 96))
    )
    np.savez(
        corpus / "embeddings.npz", **{name: random.normal(one, 2) for name, one in vectors.items()}
    )
    run(job, tmp_path, *settings)
    rows = read_list(corpus / "segments.tsv").cast({"snr": float, "seconds": float})
    key, inputs = read_list(corpus / "dev/trials.tsv")["label"].to_numpy() == "target", []
    for (model, test), score in scores(tmp_path, "dev/cosine").items():
        enrolled, own = rows.filter(session=f"{model}-0"), rows.filter(segment=test)
        inputs.append(
            [score, *np.log([enrolled["seconds"].sum(), own["seconds"][0]]), own["snr"][0]]
        )
    weights = np.where(key, 0.1 / key.sum(), 0.9 / (~key).sum())
    inputs = np.array(inputs) / np.std(inputs, 0)
    expected = (
        LogisticRegression(alpha=1e-5, tol=1e-10)
        .fit(inputs, key, weights)
        .decision_function(inputs)
    )
    llrs = expected + np.log(9)
    bounded = apply_bounds(llrs, compute_bounds(llrs, key))
    assert [*scores(tmp_path, "dev/fusion").values()] == pytest.approx(bounded.tolist(), abs=1e-3)


def test_factor_systems_on_ranks_and_new_audio(job, corpus, tmp_path):
    settings = [
        "features={mfcc={}, lpcc.pitch=true}",
        "systems={}",
        "systems.plda={ivector.rank=10, join='vectors', norm='as', widening=1.5}",
        "systems.svm={vectors='i-vector', ivector.rank=10, features=['lpcc']}",
        "systems.cosine={variances=0.5, wccn=0.2, norm='zt', features=['mfcc']}",
        "systems.long={kind='plda', vectors='supervector', files='averaged', features=['mfcc']}",
        "systems.gmm={kind='gmm-ubm', lfa.rank=3, norm='s', features=['mfcc']}",
        "fusion.measures=['duration']",
    ]
    run(job, out := tmp_path / "one", *settings)
    options = [word for one in settings for word in ("--set", one)]
    assert spkrec("run", job, "--out", tmp_path / "ranks", *options, ranks=4).returncode == 0
    assert score_files(tmp_path / "ranks") == score_files(out)
    summary = json.loads((out / "metrics.json").read_text())["sets"]["eval"]

    trace = read_list(out / "trace.tsv").filter(pl.col("task").str.starts_with("updated_loadings"))
    steps = [Shard(out / "store", key).read() for key in trace["task"]]
    for shape in {one["loadings"].shape for one in steps}:
        objectives = [one["objective"] for one in steps if one["loadings"].shape == shape]
        assert len(objectives) > 5 or np.diff(objectives).min() > 0

    def file(name):
        return corpus / "audio" / name[:12] / f"day{name[13]}/{name}.wav"

    Recogniser(out).enrol("anna", file("synthetic018-0-0"), file("synthetic018-0-1"), gender="f")
    for system in summary:
        found = Recogniser(out, system).verify("anna", file("synthetic020-1-1")).score
        assert found == pytest.approx(
            scores(out, f"eval/{system}")["synthetic018", "synthetic020-1-1"], abs=1e-5
        )
