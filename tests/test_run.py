"""Whole jobs, in one process."""

import json
import shutil
import tomllib

import numpy as np
import polars as pl
import pytest
import soundfile

from spkrec_mpi.errors import UserError
from spkrec_mpi.scoring.metrics import Costs, Ranked
from spkrec_mpi.systems.ubm import Ubm
from tests.running import read_list, rewrite, run, score_files, scores, stages_to_run

RESULTS = {"fusion", "metrics", "plots"}
SCORING = "scoring", "T-norm", "normalising", "gathering"


def of(system, *stages):
    return {f"{system}: {stage}" for stage in stages} | RESULTS


def test_the_run_folder(small_job, reference):
    summary = json.loads((reference / "metrics.json").read_text())
    for name in ("dev", "eval"):
        trials = read_list(small_job.parent / "corpus" / name / "trials.tsv")
        for system in ("gmm", "sklr", "fusion"):
            written = read_list(reference / "scores" / name / f"{system}.tsv")
            assert written.columns == ["model", "segment", "score"]
            assert written[:, :2].equals(trials[:, :2])
            key = (trials["label"] == "target").to_numpy()
            found, values = summary["sets"][name][system], written["score"].cast(float).to_numpy()
            assert (
                Ranked(values, key).evaluate(Costs(), found["threshold"]).items() <= found.items()
            )
            errors = (values >= found["hter_threshold"]) != key
            assert found["hter"] == pytest.approx((errors[key].mean() + errors[~key].mean()) / 2)
            on_dev = summary["sets"]["dev"][system]
            assert found["hter_threshold"] == on_dev["hter_threshold"]
            assert found["threshold"] == on_dev["threshold"]
            if system == "fusion":
                assert found["threshold"] == pytest.approx(np.log(9.9))
            else:
                assert on_dev["act_dcf"] == on_dev["min_dcf"]
    assert summary["sets"]["dev"]["fusion"]["trained_on_this_set"]
    assert (reference / "det.png").read_bytes().startswith(b"\x89PNG")
    assert tomllib.loads((reference / "resolved.toml").read_text())["systems"]["gmm"]["top"] == 5


def test_the_resolved_job_is_the_same_job(reference):
    assert stages_to_run(reference / "resolved.toml", reference) == {}


def test_a_moved_corpus_needs_no_work(job, reference):
    assert stages_to_run(job, reference) == {}


@pytest.mark.parametrize(
    ("override", "stages"),
    [
        ("report.c_miss=1", {"metrics", "plots"}),
        ("fusion.prior=0.5", RESULTS),
        ("cohort.by=", of("gmm", "cohort", *SCORING[1:]) | of("sklr", "cohort", *SCORING[1:])),
        ("systems.sklr.nap.rank=3", of("sklr", "NAP", "enrolment", "cohort", *SCORING)),
        ("systems.gmm.norm=s", of("gmm", "cohort", "Z-norm", "normalising", "gathering")),
        ("systems.gmm.norm=none", of("gmm", "gathering")),
        ("systems.gmm.top=3", of("gmm", "tests", *SCORING)),
        ("systems.sklr.penalty=1", of("sklr", "enrolment", "cohort", *SCORING)),
    ],
)
def test_a_setting_reruns_only_what_it_touches(small_job, reference, override, stages):
    assert stages_to_run(small_job, reference, override).keys() == stages


def test_a_transform_takes_no_second_pass_through_the_background(small_job, tmp_path):
    plain = stages_to_run(small_job, tmp_path)
    centred = stages_to_run(small_job, tmp_path, "systems.sklr.centre=true")
    assert centred == plain | {"sklr: transform": 1}


def test_changed_audio_reruns_its_own_shard(job, corpus, tmp_path):
    run(job, out := tmp_path / "out")
    before = scores(out, "eval/gmm")
    folder = corpus / "audio/synthetic018/day1"
    shutil.copy2(folder / "synthetic018-1-0.wav", folder / "synthetic018-1-1.wav")
    left = stages_to_run(job, out)
    assert left["mfcc: features"] == 1 and "mfcc UBM: EM" not in left
    run(job, out)
    changed = {
        trial[1] for trial, score in scores(out, "eval/gmm").items() if score != before[trial]
    }
    assert changed == {"synthetic018-1-1"}


def test_a_dry_run_leaves_nothing(job, tmp_path):
    assert stages_to_run(job, tmp_path / "out")["mfcc: features"] > 5
    assert [path.name for path in tmp_path.iterdir()] == ["own"]


def test_no_score_depends_on_other_trials_or_on_the_lists_order(job, corpus, reference, tmp_path):
    rewrite(corpus / "eval/trials.tsv", lambda rows: rows.filter(model="synthetic020")[::-2])
    for name in ("segments.tsv", "eval/enrol.tsv"):
        rewrite(corpus / name, pl.DataFrame.reverse)
    run(job, tmp_path / "out")
    for system in ("gmm", "sklr", "fusion"):
        few = scores(tmp_path / "out", f"eval/{system}")
        assert len(few) == 3 and few.items() <= scores(reference, f"eval/{system}").items()


def test_eval_labels_change_no_score(job, corpus, reference, tmp_path):
    rewrite(corpus / "eval/trials.tsv", lambda rows: rows.drop("label"))
    summary = run(job, tmp_path / "out")
    assert score_files(tmp_path / "out") == score_files(reference)
    assert summary["sets"]["eval"]["fusion"] == {"trials": 36}


def test_the_least_corpus(job, corpus, tmp_path):
    rewrite(corpus / "segments.tsv", lambda rows: rows.drop("gender", "session"))
    shutil.rmtree(corpus / "dev")
    fusions = "fusions={a.kind='logistic', b.kind='average', c={kind='maximum', systems=['a']}}"
    summary = run(job, tmp_path / "out", "split_by=gender", fusions, "report.page=true")
    found = summary["sets"]["eval"]
    assert list(found) == ["gmm", "sklr", "b"]
    assert not {"act_dcf", "hter"} & found["b"].keys() and not found["b"]["calibrated"]
    assert stages_to_run(tmp_path / "out/resolved.toml", tmp_path / "out") == {}


def test_odd_ids_stay_as_they_are(job, corpus, tmp_path):
    names = {"synthetic018": "007", "synthetic019": '<b>"Zoë" $x$', "synthetic020": "NA"}
    for name in ("enrol", "trials"):
        rewrite(
            corpus / f"eval/{name}.tsv",
            lambda rows: rows.with_columns(rows["model"].replace(names)),
        )
    run(job, tmp_path / "out")
    assert set(names.values()) < {model for model, _ in scores(tmp_path / "out", "eval/gmm")}


def test_earlier_scores_go_and_the_users_files_stay(small_job, reference, tmp_path):
    shutil.copytree(reference, out := tmp_path / "out")
    (out / "scores/dev/mine.tsv").touch()
    run(small_job, out, "fusion.kind=none")
    assert sorted(path.stem for path in out.glob("scores/dev/*")) == ["gmm", "mine", "sklr"]


def test_faults_of_the_job_and_the_lists_come_together(job, corpus, tmp_path):
    (corpus / "audio/synthetic000/day0/synthetic000-0-0.wav").unlink()
    with pytest.raises(UserError, match=r"(?s)unknown key.*segments.tsv:2: no such audio"):
        run(job, tmp_path / "out", "sead=1")
    assert not (tmp_path / "out").exists()


def test_bad_audio_is_named_with_its_cause(job, corpus, tmp_path):
    paths = [corpus / path for path in read_list(corpus / "segments.tsv")["path"][::40]]
    for path in paths:
        path.write_text("not audio")
    with pytest.raises(UserError, match=r"segments.tsv:42: .*: cannot be decoded") as raised:
        run(job, tmp_path / "out")
    assert len(raised.value.args) == 3
    for extra, path in enumerate(paths):
        soundfile.write(path, np.zeros(8000 + extra), 8000)
    with pytest.raises(UserError, match=r"segments.tsv:82: .*: only 0.00 s of speech") as raised:
        run(job, tmp_path / "out")
    assert len(raised.value.args) == 3 and not (tmp_path / "out/scores").exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("fusion.train=tuning", "no set 'tuning'"),
        ("cohort.by=gendre", "did you mean 'gender'"),
        ("split_by=session", "the model 'synthetic012' of dev has the session"),
        ("mapping.by=part", "needs 2 to 200 values of part, not 1"),
        ("report.by=['test.gendre']", "did you mean 'gender'"),
        ("report.conditions.x.gender=femal", "conditions.x: no trial meets it"),
        ("fusion={kind='none', train='nope'}", "no set 'nope'"),
        ("report.conditions={'gender = f'.gender='m'}", "another condition has this name"),
        ("fusion={kind='weighted', weights.gmm=0}", "all zero"),
        ("report.thresholds=evl", "no set 'evl'"),
        ("sets=['evl']", "evl/trials.tsv: No such file"),
    ],
)
def test_settings_that_do_not_fit_the_corpus(small_job, tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        run(small_job, tmp_path, override)


def test_background_audio_under_another_name_is_a_leak(job, corpus, tmp_path):
    audio = corpus / "audio"
    shutil.copy(
        audio / "synthetic018/day1/synthetic018-1-0.wav",
        audio / "synthetic000/day0/synthetic000-0-0.wav",
    )
    with pytest.raises(UserError, match=r"tsv:76: .*the same audio is background at .*tsv:2$"):
        run(job, tmp_path / "out")


def test_an_unknown_channel_is_named_before_any_features(job, corpus, tmp_path):
    soundfile.write(corpus / "audio/synthetic000/day0/synthetic000-0-0.wav", np.ones((9, 2)), 8000)
    rewrite(corpus / "segments.tsv", lambda rows: rows.with_columns(channel=0))
    with pytest.raises(UserError, match=r"^[^\n]*tsv:2: .*channels are 1 to 2, and not '0'$"):
        stages_to_run(job, tmp_path / "out")


def test_odd_labels_and_shared_tests_are_counted(job, corpus, tmp_path, caplog):
    shutil.copytree(corpus / "dev", corpus / "dev again")
    rewrite(
        corpus / "eval/trials.tsv",
        lambda rows: rows.with_columns(label=pl.col("label") != "target"),
    )
    summary = run(job, out := tmp_path / "out", "systems.gmm.top=[4, 5]")
    assert summary["sets"]["dev again"]["gmm"]["trained_on_this_set"]
    assert "eval: 36 labels contradict" in caplog.text and "dev again shares tests" in caplog.text
    assert summary["sets"]["dev again"]["fusion"]["trained_on_this_set"]
    assert stages_to_run(out / "resolved.toml", out) == {}


def test_a_folder_that_is_not_a_run_is_left_alone(small_job, tmp_path):
    (tmp_path / "metrics.json").write_text('{"sets": ["mine"]}')
    with pytest.raises(UserError, match="not from a run"):
        run(small_job, tmp_path)
    with pytest.raises(UserError, match="not a folder"):
        run(small_job, tmp_path / "metrics.json/out")


def test_a_ubm_shrinks_to_fit_the_background(small_job, tmp_path, caplog):
    run(small_job, tmp_path, "ubm.components=4096", "ubm.per_speaker=1000")
    assert "the UBM gets 256 Gaussians instead of 4096: too little audio" in caplog.text
    run(small_job, tmp_path, "ubm.components=64", "split_by=gender", "features.lpcc={}")
    assert caplog.text.count("gender f gets 16 Gaussians instead of 64: only 6 speakers") == 1
    assert "dev has 6 speakers, too few to calibrate" in caplog.text
    assert Ubm(components=2048).shared_by(100).components == 2048


def test_few_background_speakers_still_normalise_strangers(small_job, tmp_path):
    system = "systems={gmm={kind='gmm-ubm', adapt_variances=true, lfa.rank=10, norm='zt'}}"
    run(small_job, tmp_path, system, "ubm.components=256")
    trials = read_list(small_job.parent / "corpus/eval/trials.tsv").filter(label="nontarget")
    found = scores(tmp_path, "eval/gmm")
    assert abs(sum(found[model, test] for model, test, _ in trials.rows()) / len(trials)) < 0.5
