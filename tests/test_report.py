"""The report of a corpus whose ids and labels are markup and formulas."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from spkrec_mpi.report import det
from spkrec_mpi.report.images import Panel
from spkrec_mpi.scoring.metrics import Costs, Ranked
from tests.running import IDENTIFY, read_list, rewrite, run, stages_to_run

SPEAKERS = {
    "synthetic018": "<img src=x onerror=alert(1)>",
    "synthetic019": "</table><script>alert(2)</script>",
    "synthetic020": "=1+1",
    "synthetic021": "{{ 7 * 7 }} &amp; $x$ 話者",
}
SET, LANGUAGE, CONDITION = "<i>eval & $y$\a", "<u>eng", "</pre><blink>"
SETTINGS = (
    "report.page=true",
    "report.by=['gender', 'handset', 'test.Language', 'flag']",
    f"report.conditions={{'{CONDITION}'={{gender='Female', model.handset=['a', 'c'], flag=1}}}}",
)


@pytest.fixture(scope="module")
def marked_up(small_job, tmp_path_factory):
    folder = shutil.copytree(small_job.parent, tmp_path_factory.mktemp("report") / "own")
    labels = {
        "speaker": pl.col("speaker").replace(SPEAKERS),
        "handset": pl.when(pl.col("segment").str.ends_with("1-1"))
        .then(pl.lit("B"))
        .otherwise(pl.lit("A")),
        "language": pl.lit(LANGUAGE),
    }
    rewrite(folder / "corpus/segments.tsv", lambda rows: rows.with_columns(**labels))
    rewrite(
        folder / "corpus/eval/trials.tsv",
        lambda rows: rows.with_columns(flag=np.arange(36) % 5 // 4 ^ 1),
    )
    (folder / "corpus/eval").rename(folder / "corpus" / SET)
    run(folder / "job.toml", folder / "out", *SETTINGS)
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, report, tmp_path):
    """Away from its folder, and without the policy that would hide a leak of markup."""
    page, events = browser.new_page(bypass_csp=True), []
    page.on("dialog", lambda dialog: events.append(dialog) or dialog.dismiss())
    page.on(
        "request", lambda request: request.url.startswith("data:") or events.append(request.url)
    )
    page.goto(address := shutil.copy(report, tmp_path / "sent.html").as_uri())
    assert events == [address]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
    return page


def test_the_page_stands_alone_and_shows_users_text_as_text(marked_up, browser, tmp_path):
    page = opened(browser, marked_up / "out/report.html", tmp_path)
    assert page.locator("script, i, u, blink").count() == 0 and page.locator("img").count() == 5
    shown = page.locator("table.speakers").first.locator("tbody th").all_inner_texts()
    guilty = read_list(marked_up / "out/report/speakers.tsv").filter(
        pl.col("share").cast(float) > 0, set=SET
    )
    assert shown == [name.removeprefix("'") for name in guilty["speaker"]]
    assert len(set(shown) & set(SPEAKERS.values())) >= 3
    text = page.locator("body").text_content()
    assert all(part in text for part in (SET, f"test.Language = {LANGUAGE}", CONDITION, "UBM EM"))
    eer = json.loads((marked_up / "out/metrics.json").read_text())["sets"][SET]["fusion"]["eer"]
    assert page.locator("tr.main td").first.inner_text().startswith(f"{100 * eer:.2f}\n")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_page_of_an_identification_with_tuning(small_job, browser, tmp_path):
    run(small_job, tmp_path, IDENTIFY[0], "systems={gmm.components=[2, 4]}", "report.page=true")
    page = opened(browser, tmp_path / "report.html", tmp_path)
    assert page.locator("h2").all_inner_texts()[:5] == [
        "Results",
        "Warnings",
        "Tuning on identify-dev",
        "DET curves",
        "Confusions",
    ]


def test_conditions_hold_the_right_trials(marked_up):
    segments = read_list(marked_up / "corpus/segments.tsv")
    trials = read_list(marked_up / "corpus" / SET / "trials.tsv").join(
        segments, "segment", maintain_order="left"
    )
    scores = read_list(marked_up / "out/scores" / SET / "gmm.tsv")["score"].cast(float).to_numpy()
    female, first, flagged = (
        trials["gender"] == "f",
        trials["handset"] == "A",
        trials["flag"] == "1",
    )
    expected = {
        "gender = f": female,
        "gender = m": ~female,
        "handset = a": first,
        "same handset": first,
        "different handset": ~first,
        f"test.Language = {LANGUAGE}": first | ~first,
        "flag = 0": ~flagged,
        "flag = 1": flagged,
        CONDITION: female & flagged,
    }
    found = json.loads((marked_up / "out/metrics.json").read_text())["sets"][SET]["gmm"]
    assert list(found["conditions"]) == list(expected)
    for name, inside in expected.items():
        key, figures = (
            (trials["label"] == "target").filter(inside).to_numpy(),
            found["conditions"][name],
        )
        metrics = Ranked(scores[inside.to_numpy()], key).evaluate(Costs(), found["threshold"])
        assert figures["trials"] == len(key) and metrics.items() <= figures.items()
        assert 0 <= figures["eer_low"] <= figures["eer_high"] <= 1


def test_tables_and_plots_come_as_files_and_no_cell_is_a_formula(marked_up):
    folder = marked_up / "out/report"
    assert "'=1+1" in read_list(folder / "speakers.tsv")["speaker"]
    results = read_list(folder / "results.tsv").filter(condition="all trials", set="dev")
    assert results["trained_on_this_set"].to_list() == ["false", "false", "true"]
    for name in ("det", "histograms", "bayes-error", "tippett"):
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_new_costs_need_no_scoring_and_keep_the_times(marked_up, tmp_path):
    job, out = marked_up / "job.toml", shutil.copytree(marked_up / "out", tmp_path / "out")
    assert stages_to_run(job, out, *SETTINGS, "report.c_miss=1").keys() == {
        "metrics",
        "plots",
        "report",
    }
    run(job, out, *SETTINGS, "report.c_miss=1")
    before, after = (read_list(one / "report/times.tsv") for one in (marked_up / "out", out))
    assert after["timed"].equals(after["tasks"]) and after.row(0) == before.row(0)
    run(job, out)
    assert not (out / "report.html").exists() and not list(out.glob("report/*"))


def test_a_run_without_labels_has_a_page_that_says_so(job, corpus, tmp_path):
    rewrite(corpus / "eval/trials.tsv", lambda rows: rows.drop("label"))
    run(job, tmp_path / "out", "sets=['eval']", "report.page=true")
    assert "no metrics" in (tmp_path / "out/report.html").read_text()


def test_a_det_plot_of_many_systems_names_a_few_on_common_axes():
    key, random = np.arange(2000) < 500, np.random.default_rng(0)
    panels = [
        Panel(name, key, {str(at): random.normal(key * at * gap) for at in range(12)}, {})
        for name, gap in [("dev", 0.3), ("eval", 0.2)]
    ]
    dev, other = det.draw("", panels, "5", Costs()).axes
    names = [text.get_text().partition(":")[0] for text in dev.get_legend().get_texts()]
    assert names == ["9", "10", "11", "5", "8 others"] and dev.axis() == other.axis()
