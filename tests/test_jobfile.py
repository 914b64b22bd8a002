from pathlib import Path

import pytest

from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment.jobfile import JobFile, find_job


def load(tmp_path, text, *overrides):
    (tmp_path / "job.toml").write_text(text)
    return JobFile(tmp_path / "job.toml", overrides).job()


def faults(tmp_path, text, *overrides):
    with pytest.raises(UserError) as raised:
        load(tmp_path, text, *overrides)
    return sorted(fault.removeprefix(f"{tmp_path}/job.toml:") for fault in raised.value.args)


def test_a_job_that_names_no_system_is_the_best(tmp_path):
    best = JobFile(find_job(Path("best"))).job()
    assert load(tmp_path, "") == best
    smaller = load(tmp_path, "ubm.components = 64\n[fusion]\nprior = 0.5")
    assert (smaller.ubm.components, smaller.ubm.iterations) == (64, best.ubm.iterations)
    assert (smaller.systems, smaller.fusion.measures) == (best.systems, best.fusion.measures)
    assert load(tmp_path, "", "fusion.kind=average") == load(tmp_path, "fusion.kind = 'average'")
    for override in ("task=identify", " task = 'identify'"):
        assert list(load(tmp_path, "", override).features) == ["mfcc"]
    assert list(load(tmp_path, "", "features.mfcc.ceps=9").features) == ["mfcc"]
    assert (
        load(tmp_path, "[features.mfcc]").scorers()
        == JobFile(find_job(Path("baseline"))).job().scorers()
    )


def test_all_faults_come_together_with_lines_and_suggestions(tmp_path):
    text = """\
sed = 1
[features.mfcc]
band = [
  300, 9000]
[systems.gmm]
kind = "gmm-ubm"
Relevence = 3
top = 0
[systems.other]
kind = "skrl"
"""
    assert faults(tmp_path, text, "ubm.component=3", "synthetic.file=2") == [
        "--set synthetic.file=2: synthetic.file: unknown key; did you mean 'files'?",
        "--set ubm.component=3: ubm.component: unknown key; did you mean 'components'?",
        "10: systems.other.kind: unknown kind 'skrl'; did you mean 'sklr'?",
        "1: sed: unknown key; did you mean 'seed'?",
        "2: features.mfcc: band must be [low, high] within 0 to 4000 Hz",
        "7: systems.gmm.Relevence: unknown key; did you mean 'relevance'?",
        "8: systems.gmm.top: input should be greater than or equal to 1",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seed = 1\n[ubm\n", "2: not valid TOML"),
        ("[systems.sklr]\nfeatures = ['mfc']", "2: systems.sklr.features: unknown front end 'mfc'"),
        ("[systems.Fusion]\nkind = 'sklr'", "1: systems.Fusion: the name 'Fusion' is taken"),
        ("[systems.'../x']\nkind = 'sklr'", "1: systems.../x: a name is"),
        ("[features.lpc]", "1: features.lpc.kind: unknown kind 'lpc'; did you mean 'lpcc'"),
        ("[features.lpcc]\nband = [300, 600]", "1: features.lpcc: order must be under"),
        ("[systems.svm]\nnap.rnk = 3", "2: systems.svm.nap.rnk: unknown key; did you mean 'rank'"),
        ("[systems.gmm-ubm]\njoin = 'vectors'", "2: systems.gmm-ubm.join: this kind has no"),
        (
            "features = {plp.shift_ms = 5, lpcc = {}}\nsystems.svm.join = 'frames'",
            "2: systems.svm.join: joined",
        ),
        (
            "[fusion]\nsystems = ['gmmm']\n[features.mfcc]",
            "2: fusion.systems: no scores 'gmmm'; did you mean 'gmm'",
        ),
        ("[fusions.a]\nsystems = ['a']", "2: fusions.a.systems: no scores 'a'"),
        ("[fusions.a]\nprio = 0.5", "2: fusions.a.prio: unknown key; did you mean 'prior'"),
        ("[fusions.gmm]", "1: fusions.gmm: the name 'gmm' is taken"),
        ("[fusions.'a/b']", "1: fusions.a/b: a name is"),
        (
            "[fusion]\nweights.gmm = 1\n[features.mfcc]",
            "2: fusion.weights: they are for the kind 'weighted'",
        ),
        ("[report]\nconditions.x = {}", "2: report.conditions.x: a condition needs"),
        ("[report]\nconditions.x.a.b = 1", "2: report.conditions.x: a must be a value"),
        ("task = 'identify'\nsplit_by = 'gender'", "2: split_by: identification"),
        ("task = 'identify'\nfusion.measures = ['a']", "2: fusion.measures: identification"),
        ("systems = 3", "1: systems: "),
        ("[systems]\nkind = 'sklr'", "2: systems.kind: "),
        ("[ubm]\ncomponents = true", "2: ubm.components: "),
        ("[report]\np_target = nan", "2: report.p_target: "),
    ],
)
def test_one_fault(tmp_path, text, expected):
    [fault] = faults(tmp_path, text)
    assert fault.startswith(expected)


def test_a_fault_comes_with_those_between_tables(tmp_path):
    assert len(faults(tmp_path, "sed = 1\n[systems.sklr]\nfeatures = ['mfc']")) == 2


def test_overrides_are_toml_or_else_text(tmp_path):
    job = load(tmp_path, "", "systems.gmm.norm=none", "features.mfcc.band=[40, 3900]", "seed = 3")
    assert (job.systems["gmm"].norm, job.features["mfcc"].band, job.seed) == ("none", (40, 3900), 3)
    assert faults(tmp_path, "", "seed")[0].startswith("--set seed: expected KEY=VALUE")


def test_scores_are_named_by_front_end_where_a_system_has_several(tmp_path):
    text = "features = {a.kind = 'mfcc', b.kind = 'mfcc'}\nsystems.sklr = {}"
    assert [name for name, *_ in load(tmp_path, text).scorers()] == ["sklr-a", "sklr-b"]


def test_an_unknown_job_lists_the_shipped_ones():
    with pytest.raises(UserError, match="baseline, best, classic, demo"):
        find_job(Path("elsewhere/baseline.toml"))


@pytest.mark.parametrize(
    ("text", "expected_kind"),
    [
        ("[systems.gmm]", "gmm-ubm"),
        ("[systems.gmm]\nnorm = 'z'", "gmm-ubm"),
        ("[systems.gmm]\nrelevance = 8", "gmm-ubm"),
        ("[systems.gmm]\nkind = 'gmm'\ncomponents = 8", "gmm"),
        ("[systems.gmm]\ncomponents = 8", "gmm"),
        ("task = 'identify'\n[systems.gmm]", "gmm"),
        ("task = 'identify'\n[systems.gmm]\ncomponents = 8", "gmm"),
        ("task = 'identify'\n[systems.gmm]\nrelevance = 8", "gmm-ubm"),
    ],
)
def test_default_kind_of_the_system_gmm(tmp_path, text, expected_kind):
    assert load(tmp_path, text).systems["gmm"].kind == expected_kind


@pytest.mark.parametrize("override", ["systems.gmm.relevance=4", "features.plp.ceps=9"])
def test_override_changes_only_its_key_of_the_default_job(tmp_path, override):
    assert load(tmp_path, "", override) == JobFile(find_job(Path("best")), [override]).job()
