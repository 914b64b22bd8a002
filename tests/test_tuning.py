import shutil

import polars as pl
import pytest

from spkrec_mpi.errors import UserError
from tests.running import IDENTIFY, read_list, rewrite, run, score_files, stages_to_run

GRID = ("ubm.components=[1, 13, 4]", "systems.gmm.relevance=[16, 2]")


def test_each_system_takes_its_best_on_dev(small_job, tmp_path):
    summary = run(small_job, out := tmp_path / "grid", *GRID, "tuning.metric=min_cllr")
    assert read_list(out / "grid.tsv")["system"].to_list() == ["gmm"] * 6 + ["sklr"] * 3
    for system in ("gmm", "sklr"):
        rows = [row for row in summary["grid"] if row["system"] == system]
        [chosen] = [row for row in rows if row["chosen"]]
        assert chosen["min_cllr"] == min(row["min_cllr"] for row in rows)
        values = [f"{key}={value}" for key, value in chosen["settings"].items()]
        run(small_job, alone := tmp_path / system, *values)
        assert (
            score_files(alone)[f"scores/eval/{system}.tsv"]
            == score_files(out)[f"scores/eval/{system}.tsv"]
        )
        assert summary["sets"]["dev"][system]["trained_on_this_set"]
    assert stages_to_run(out / "resolved.toml", out) == {}


def test_listed_kinds_keep_their_own_defaults_in_the_resolved_job(small_job, tmp_path):
    run(
        small_job, tmp_path, "features={f.kind=['mfcc', 'plp']}", "systems={m.kind=['svm', 'sklr']}"
    )
    assert stages_to_run(tmp_path / "resolved.toml", tmp_path) == {}


def test_eval_has_no_say(job, corpus, tmp_path):
    before = run(job, tmp_path / "out", *GRID)["grid"]
    rewrite(corpus / "eval/trials.tsv", lambda rows: rows.with_columns(pl.col("label").reverse()))
    assert run(job, tmp_path / "out", *GRID)["grid"] == before


def test_common_work_is_shared(small_job, tmp_path):
    plain, grid = (stages_to_run(small_job, tmp_path, *some) for some in ((), GRID))
    assert grid["mfcc: features"] == plain["mfcc: features"]
    assert grid["mfcc UBM: EM"] == 3 * plain["mfcc UBM: EM"]
    assert grid["gmm: tests"] <= 3 * plain["gmm: tests"]  # the relevance does not touch them


def test_bands_and_identification(small_job, tmp_path):
    bands = "features.mfcc.band=[[300, 3400], [40, 3900]]"
    grid = run(small_job, tmp_path, *IDENTIFY, bands, "ubm.components=[2, 4]")["grid"]
    assert [row["settings"] for row in grid[:2]] == [
        {"features.mfcc.band": band} for band in ([300, 3400], [40, 3900])
    ]
    assert {row["set"] for row in grid} == {"identify-dev"} and len(grid) == 8


def test_faulty_grids(job, corpus, tmp_path):
    with pytest.raises(UserError, match=r"ubm.components: input should be greater"):
        run(job, tmp_path / "out", "ubm.components=[4, 0]")
    with pytest.raises(UserError, match=r"ubm.components: input should be greater"):
        run(job, tmp_path / "out", *IDENTIFY, "ubm.components=[4, 0]")
    many = list(range(1, 41))
    with pytest.raises(UserError, match="1,600 combinations"):
        run(job, tmp_path / "out", f"ubm.components={many}", f"systems.gmm.top={many}")
    shutil.rmtree(corpus / "dev")
    with pytest.raises(UserError, match="needs a labelled dev set"):
        run(job, tmp_path / "out", *GRID)
