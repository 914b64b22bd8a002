import gzip
import json
import re
from unicodedata import normalize

import h5py
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from spkrec_mpi.kernels.cells import Words, split
from spkrec_mpi.scoring.bounds import apply_bounds
from spkrec_mpi.scoring.metrics import Costs, Ranked
from tests.running import cli, read_list, rewrite

RANDOM = np.random.default_rng(0)
MODELS = ["007", "7", "NA", "1.5", "é/ü.wav", "null", "1", "0"]
TRIALS = [
    {"m": model, "t": f"{test:02}", "s": round(RANDOM.normal(2 * (test % 8 == at) - 1), 1) + 0}
    | {"k": int(test % 8 == at), "w": "target" if test % 8 == at else "nontarget"}
    | {"g": "fm"[at % 2], "c": "ab"[test % 2], "true": MODELS[test % 8]}
    for at, model in enumerate(MODELS)
    for test in range(32)
]
SCORES, KEY = (np.array([one[name] for one in TRIALS]) for name in "sk")
EXPECTED = Ranked(SCORES, KEY == 1).evaluate(Costs())


@pytest.fixture
def write(tmp_path):
    def write(name, row, header=None, trials=TRIALS):
        order = np.random.default_rng(len(name)).permutation(len(trials))
        lines = [header] * bool(header) + [row.format(**trials[at]) for at in order]
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


def figures(*arguments):
    return json.loads(cli("eval", *arguments, "--json").stdout)


def assert_right(*arguments):
    found = figures(*arguments)
    assert {name: found[name] for name in EXPECTED} == pytest.approx(EXPECTED)
    assert (found["trials"], found["targets"]) == (256, 32)


@pytest.mark.parametrize(
    "scores",
    [
        ("{m} {t} {s}",),
        ("{s} {m} {t}",),
        ("{m}\t{t}\t{s}", "model\tsegment\tscore"),
        ("{m}\t{t}\t{c}\t{s}", "modelid\tsegmentid\tside\tLLR"),
        ("{m},{t},{c},{s}",),
        ("1side n 1side {g} {m} {t} f {s}",),
        ("short2 n short3 {g} {m} {t} {c} t {s}",),
        ("core core {g} {m} {t} {c} t {s}",),
        ("{s};{t};{m}", "Cosine;Test;Enrolment"),
    ],
)
@pytest.mark.parametrize(
    "key",
    [
        ("{m} {t} {w}",),
        ("{k} {m} {t}",),
        ("{m},{t},{c},{w},Y,N",),
        ("{m}\t{t}\t{c}\t{w}\t{g}", "modelid\tsegmentid\tside\ttargettype\tgender"),
    ],
)
def test_any_scores_join_any_key(write, scores, key):
    assert_right(write("scores", *scores), write("key", *key))


@pytest.mark.parametrize(
    "table",
    [
        ("{m} {t} {s} {w}",),
        ("{m} {t} {w} {s}",),
        ("{s} {w}",),
        ("{m} {true} x{t} {s}",),
        ("{s} {k}.000000000000000000e+00",),
        ("utt{m} file{t} {s} {w}",),
        ('"{m}","{t}",{s},{k}', '"Speaker","File","Score","Target"'),
    ],
)
def test_one_table(write, table):
    assert_right(write("table", *table))


def test_rows_are_not_taken_for_a_header_or_a_title(tmp_path):
    rows = [
        "bob utt5 1.0 target",
        "bob utt6 0.1 nontarget",
        "ann utt2 0.2 target",
        "ann utt5 0 imp",
    ]
    (path := tmp_path / "table").write_text("\n".join(rows))
    assert figures(path)["trials"] == 4
    path.write_text("\n".join(['bob utt7 2 "target', *rows]))
    assert "table:1: a quote is left open" in cli("eval", path, fails=True).stderr
    path.write_text("score,label,truth\n1.5,1,1\n0.5,1,0\n0.2,0,0\n")
    assert "no column is clearly the label" in cli("eval", path, fails=True).stderr
    assert figures(path, "--columns", "label=truth")["targets"] == 1
    path.write_text('"score" "label"\n"1" 1.5 TRUE\n"2" 0.5 FALSE\n')
    assert figures(path)["auc"] == 1


def test_named_columns(write):
    assert_right(write("a", "{t} x {s} {k} y {m}"), "--columns", "test,-,score,label,-,model")
    table = write("b", "{m},{t},{k}.5,{s},{w}", "model,test,score,Mine,label")
    assert_right(table, "--columns", "score=Mine")
    two = write("c", "{m},{t},{k}.5,{s},{w}", "model,test,one,two,label")
    assert "which column is the score" in cli("eval", two, fails=True).stderr


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n").strip(),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", " \t "),
        lambda text: text.replace(" ", ", "),
        lambda text: re.sub(r"(\d)\.(\d)\n", r"\1,\2\n", text.replace(" ", ";")) + ";;\n",
        lambda text: "Scores of model and test, first try\n\n" + text.replace("\n", "\n\n", 5),
        lambda text: "# from May\n#\n# by me\n" + text,
        lambda text: "My three columns\n" + text.replace("target", "TARGET"),
        lambda text: re.sub(r"\S+", r'"\g<0>"', text).replace(" ", ","),
    ],
)
def test_lists_as_people_save_them(write, change):
    files = write("scores", "{m} {t} {s}"), write("key", "{m} {t} {w}")
    for path in files:
        path.write_bytes(gzip.compress(change(path.read_text()).encode()))
    assert_right(*files)


def test_ids_may_span_columns(write):
    sides = [one | {"t": int(one["t"]) // 2} for one in TRIALS]
    key = write("key", "{m},x{t},{c},{w}", trials=sides)
    assert_right(write("a", "{m} x{t} {c} {s}", trials=sides), key)
    assert_right(write("b", "{m} x{t}.sph:{c} {s}", trials=sides), key)
    scores = write("c", "{m} x{t} q{c} {s}", "model test task score", sides)
    assert_right(scores, write("d", "q{c} {m} x{t} {w}", "task model test label", sides))


@pytest.mark.parametrize("ids", [("ID/row_ids", "ID/column_ids"), ("modelset", "segset")])
def test_hdf5(write, tmp_path, ids):
    tests = [f"{test:02}" for test in range(32)]
    tables = {
        "key.h5": {"trial_mask": np.int8(2 * KEY - 1)},
        "scores.h5": {"scores": SCORES, "score_mask": np.ones(256, np.int8)},
    }
    for name, arrays in tables.items():
        with h5py.File(tmp_path / name, "w") as file:
            file[ids[0]], file[ids[1]] = (np.char.encode(one, "utf-8") for one in (MODELS, tests))
            file.update({field: one.reshape(8, 32) for field, one in arrays.items()})
    assert_right(tmp_path / "scores.h5", tmp_path / "key.h5")
    assert_right(write("scores", "{s} {m} {t}"), tmp_path / "key.h5")
    assert "holds no scores" in cli("eval", *[tmp_path / "key.h5"] * 2, fails=True).stderr


@pytest.mark.parametrize("place", [0, 100])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", r"key:\d+: the trial '007' '05' has no score in"),
        ("007 05 1\n007 05 2\n", r"scores:\d+: the trial '007' '05' is repeated from line"),
        ("007 05 nan\n", r"scores:\d+: the score of the trial '007' '05' is 'nan'"),
        ("007 05 -inf\n", "'007' '05' is '-inf'"),
        ("007 05 1e999\n", "'007' '05' is '1e999'"),
        ("007 05 n/a\n", "'007' '05' is 'n/a'"),
        ("007 05\n", r"scores:\d+: fewer cells than the 3 columns, after '007' '05'"),
    ],
)
def test_a_faulty_score_names_its_trial(write, line, message, place):
    path = write("scores", "{m} {t} {s}", trials=TRIALS[:5] + TRIALS[6:])
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:place], line, *lines[place:]]))
    assert re.search(message, cli("eval", path, write("key", "{m} {t} {w}"), fails=True).stderr)


def test_other_faults(write):
    key = write("key", "{m} {t} {w}")
    for arguments, message in [
        ([write("a", "{m} {t}.wav {s}"), key], "no trial is in"),
        ([write("b", "{m} {t} {s}")], "give a key"),
        ([write("c", "{s} {w}"), key], "never matched by order"),
        ([write("d", "{m} {t} {s} target")], "no non-target trial"),
        ([write("e", "")], "empty"),
        ([write("f", "{m} {t} {k} {k}")], "name them"),
        ([write("g", "{s} {w}"), "--p-target", "2"], "p_target"),
        ([write("h", "{m} {t} {s} {w}", trials=TRIALS + TRIALS[:1])], "'007' '00' is repeated"),
    ]:
        assert message in cli("eval", *arguments, fails=True).stderr


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.integers(0, 17))
def test_numbers_are_read_as_python_reads_them(values, digits):
    cells = [form for one in values for form in (repr(one), f"{one % 1e6:+.{digits}f}".lstrip("+"))]
    numbers = split("".join(f"{cell}\n" for cell in cells), " ", Words(), 1, 0)[2]
    assert numbers.tolist() == list(map(float, cells))


@given(st.lists(st.text("abcé", max_size=12), min_size=100, max_size=300))
def test_words_are_numbered_once(cells):
    words = Words()
    [numbers] = split("".join(f"{cell}\n" for cell in cells), ",", words, 1)[1]
    assert [words.known[one] for one in numbers] == cells
    assert len(words.known) == len({"", *cells})


@pytest.mark.parametrize("scale", [1, 1e-17, 1e300, "adjacent"])
def test_printed_thresholds_give_the_printed_rates(write, scale):
    values = 1 + np.round(10 * SCORES + 50) * 2**-52 if scale == "adjacent" else SCORES * scale
    trials = [one | {"s": float(value)} for one, value in zip(TRIALS, values, strict=True)]
    text = cli("eval", write("table", "{s!r} {w}", trials=trials), "--p-target", 0.1).stdout
    rows = re.findall(r"(?:errors|cost|actual DCF) +(\S+) +([\d.]+) +([\d.]+) *\n", text)
    assert len(rows) == 3
    for threshold, miss, false_alarm in np.array(rows, float):
        assert 100 * np.mean(values[KEY == 1] < threshold) == pytest.approx(miss, abs=1e-4)
        assert 100 * np.mean(values[KEY == 0] >= threshold) == pytest.approx(false_alarm, abs=1e-4)


def test_presets_conditions_and_auc(write):
    table = write("table", "{m} {t} {g} {s} {w}", "model test Sex score label")
    found = figures(table, "--costs", "sre16", "--by", "gender")
    costs = [Costs(p_target=prior, c_miss=1) for prior in (0.01, 0.005)]
    each = [Ranked(SCORES, KEY == 1).evaluate(one)["min_dcf"] for one in costs]
    assert found["min_cprimary"] == pytest.approx(np.mean(each))
    assert found["auc"] == pytest.approx(roc_auc_score(KEY, SCORES))
    women = np.array([one["g"] == "f" for one in TRIALS])
    expected = Ranked(SCORES[women], KEY[women] == 1).evaluate(Costs())["eer"]
    assert found["conditions"]["gender = f"]["eer"] == expected
    assert figures(table, "--where", "gender=Female")["eer"] == expected
    assert figures(table, "--costs", "voxsrc")["costs"] == {
        "p_target": 0.05,
        "c_miss": 1,
        "c_fa": 1,
    }


def test_where_takes_a_heading_and_exact_ids(write):
    trials = [one | {"m": one["m"].replace("null", "na")} for one in TRIALS]
    table = write("table", "{m} X{t} {g} {s} {w}", "Speaker Test Sex score label", trials)
    counts = {"Sex=Female": 128, "Speaker=NA": 32, "model=na": 32, "test=X00,X01": 16}
    assert {one: figures(table, "--where", one)["trials"] for one in counts} == counts


def test_inverted_scores_are_pointed_out(write):
    table = write("table", "{s} {w}", trials=[one | {"s": -one["s"]} for one in TRIALS])
    assert "looks inverted" in cli("eval", table).stderr
    assert not cli("eval", table, "--negate").stderr
    assert_right(table, "--negate")
    found = figures(table, "--negate")
    assert np.mean(-SCORES[KEY == 0] <= found["eer_threshold"]) == found["eer_false_alarm"]


def test_threshold_is_negated_only_for_negated_systems(write):
    negated_trials = [trial | {"s": -trial["s"]} for trial in TRIALS]
    distances = write("distances", "{m} x{t} {s} {w}", trials=negated_trials)
    similarities = write("similarities", "{m} x{t} {s}")
    options = "--threshold", 0.55, "--costs", "sre16", "--p-target", 0.3
    summary = figures(distances, "--against", similarities, "--negate", *options)
    other = summary["against"]["similarities"]
    assert summary["act_dcf_threshold"] == other["act_dcf_threshold"] == 0.55
    assert summary["act_dcf_miss"] == np.mean(-SCORES[KEY == 1] > 0.55)
    assert other["act_dcf_miss"] == np.mean(SCORES[KEY == 1] < 0.55)
    assert other["act_dcf_false_alarm"] == np.mean(SCORES[KEY == 0] >= 0.55)
    difference = other["difference"]
    assert difference["act_dcf_low"] < difference["act_dcf"] < difference["act_dcf_high"]
    assert difference["act_dcf"] == summary["act_dcf"] - other["act_dcf"]


def test_paired_comparison_and_report(write, tmp_path):
    scores, key = write("<i>a", "{m} x{t} {s}"), write("key", "{m} x{t} {w}")
    worse = write(
        "worse", "{m} x{t} {s}", trials=[one | {"s": one["s"] - one["k"]} for one in TRIALS]
    )
    twin = write("twin", "{s} {m} x{t}")
    found = figures(scores, key, "--against", worse, "--against", twin, "--out", tmp_path / "out")
    assert found["eer_low"] < found["eer"] < found["eer_high"]
    gap, none = (found["against"][name]["difference"] for name in ("worse", "twin"))
    assert gap["eer_low"] < gap["eer"] < gap["eer_high"] < 0 and gap["eer_better"] > 0.99
    assert none["eer_low"] == none["eer_high"] == 0
    page = (tmp_path / "out/report.html").read_text()
    assert "Paired differences" in page and "the 8 groups" in page and "<i>" not in page
    assert (tmp_path / "out/det.png").stat().st_size > 10_000


def test_a_runs_scores_give_its_metrics(small_job, reference):
    files = reference / "scores/eval/fusion.tsv", small_job.parent / "corpus/eval/trials.tsv"
    expected = json.loads((reference / "metrics.json").read_text())["sets"]["eval"]["fusion"]
    found = figures(*files)
    assert all(found[name] == expected[name] for name in EXPECTED)
    assert "draw the 6 speakers" in cli("eval", *files, "--intervals").stdout
    assert "holds a run" in cli("eval", *files, "--out", reference, fails=True).stderr


@pytest.mark.parametrize(
    ("form", "first"),
    [
        ("kaldi", r"007 00:a -?[\d.]+"),
        ("voxsrc", r"-?[\d.]+ 007 00:a"),
        ("nist", r"007\t00\ta\t-?[\d.]+"),
        ("nist08", r"short2 n short3 f 007 00 a f -?[\d.]+"),
    ],
)
def test_export(write, tmp_path, form, first):
    scores, key = write("scores", "{m} {t}:{c} {s}"), write("key", "{m},{t},{c},{w}")
    index = write("index", "{m} {g} {t} {c}")
    cli("export", scores, "--trials", index, "--to", form, "--out", out := tmp_path / "out")
    assert re.search(f"(?m)^{first}$", out.read_text())
    assert_right(out, key)
    assert "one of the inputs" in cli("export", out, "--to", form, "--out", out, fails=True).stderr


def test_fusion_is_applied_to_other_files(write, tmp_path):
    noisy = [one | {"n": one["k"] + RANDOM.normal()} for one in TRIALS]
    files = write("a", "{m} {t} {s}"), write("bb", "{n} {m} {t}", trials=noisy)
    key = write("key", "{m} {t} {w}", trials=TRIALS[:128])
    told = cli("fuse", *files, "--key", key, "--out", tmp_path / "all").stdout
    first, second, offset = map(float, re.findall(r"(?m)^ +(\S+)  ", told))
    found = {(m, t): float(s) for m, t, s in read_list(tmp_path / "all").rows()}
    bounds = np.array(re.search(r"ratios from (\S+) to (\S+)\.", told).groups(), float)
    sums = np.array([first * one["s"] + second * one["n"] + offset for one in noisy])
    trial_ids = [(one["m"], one["t"]) for one in noisy]
    expected = dict(zip(trial_ids, apply_bounds(sums, bounds), strict=True))
    assert found == pytest.approx(expected, abs=1e-4)
    others = write("c", "y{m} y{t} {s}"), write("dd", "y{m} y{t} {n}", trials=noisy)
    applied = [word for path in others for word in ("--apply", path)]
    cli("fuse", *files, "--key", key, *applied, "--out", tmp_path / "other")
    assert {(m[1:], t[1:]): float(s) for m, t, s in read_list(tmp_path / "other").rows()} == found


def test_slips_name_the_next_step(write, corpus, reference, tmp_path):
    scores, key = reference / "scores/eval/fusion.tsv", corpus / "eval/trials.tsv"
    plain, odd = write("plain", "{m} x{t} {s}"), write("odd", "{m} x{t} a b")
    headed = write("headed", "{m} x{t} a", "model test kind")
    fuse = "fuse", scores, scores, "--key", key, "--out", tmp_path / "out"
    for arguments, message in [
        (["eval", key, scores], "swap them"),
        (["eval", write("key", "{m} x{t} {w}"), plain], "swap them"),
        (["eval", scores], "give a key"),
        (["eval", odd, key], "--columns model,segment,-,score"),
        (["eval", plain, odd], "--key-columns model,segment,-,label"),
        (["eval", plain, headed], "--key-columns label=HEADING"),
        (["eval", reference], f"is a folder; name a file of scores, such as {scores}"),
        (["eval", scores, corpus], f"such as {key}"),
        (["eval", scores, key, "--by", "age"], "among model, segment, speaker, session, gender"),
        (["eval", scores, key, "--where", "gender=x"], "no trial's gender is 'x'"),
        ([*fuse, "--apply", plain, plain], "--apply before each"),
    ]:
        assert message in cli(*arguments, fails=True).stderr


def test_a_corpuss_key_brings_the_columns_of_its_segments(corpus, reference):
    files = reference / "scores/eval/fusion.tsv", corpus / "eval/trials.tsv"
    women = figures(*files, "--where", "model=synthetic018,synthetic020,synthetic022")
    assert figures(*files, "--where", "gender=Female") == women
    assert figures(*files, "--by", "gender")["conditions"]["gender = f"]["eer"] == women["eer"]
    found = figures(*files, "--where", "test.gender=f", "--by", "model.speaker")["conditions"]
    assert [one["trials"] for one in found.values()] == [6, 6, 6]


def test_accents_join_however_they_are_stored(write):
    apart = [one | {"m": normalize("NFD", one["m"])} for one in TRIALS]
    files = write("scores", "{m} {t} {s}"), write("key", "{m} {t} {w}", trials=apart)
    assert_right(*files)
    assert figures(*files, "--where", "model=é/ü.wav")["trials"] == 32


def test_tables_name_their_systems_and_round_thresholds(write):
    near = [TRIALS[1] | {"s": 2.2926}, *TRIALS[2:], TRIALS[0]]
    table, other = write("one", "{m} x{t} {s} {w}"), write("two", "{m} x{t} {s}", trials=near)
    text = cli("eval", table, "--against", other).stdout
    assert re.findall(r"thresholds of (\S+)", text) == ["one", "two"]
    assert re.findall(r"actual DCF +(2\.\d+)", text) == ["2.293", "2.2925"]
    assert "A is one, and B is two" in text and "A minus B" in text


@pytest.mark.parametrize("form", ["kaldi", "voxsrc", "nist", "nist08", "tsv"])
def test_ids_with_blanks_are_exported_with_their_key(write, tmp_path, form):
    table = write("table", "Dr {m},day {t},{g},{s},{w}", "model,test,gender,score,label")
    export = "export", table, "--to", form, "--out", (out := tmp_path / "out")
    if form not in ("nist", "tsv"):
        assert "add --underscores" in cli(*export, fails=True).stderr
    cli(*export, "--underscores", "--key-out", key := tmp_path / "key")
    assert "Dr_007" in out.read_text()
    assert_right(out, key)
    table.write_text(table.read_text().replace("Dr 7", "Dr_007"))
    assert "would merge 'Dr 007' and 'Dr_007'" in cli(*export, "--underscores", fails=True).stderr


def test_nist08_takes_a_corpuss_genders(corpus, reference, tmp_path):
    files = reference / "scores/eval/fusion.tsv", "--trials", corpus / "eval/trials.tsv"
    cli("export", *files, "--to", "nist08", "--out", out := tmp_path / "out")
    assert " f synthetic018 " in out.read_text() and " m synthetic019 " in out.read_text()


def test_a_model_without_a_target_trial_is_still_its_speaker(corpus, reference):
    lone = (pl.col("model") == "synthetic018") & (pl.col("label") == "target")
    rewrite(key := corpus / "eval/trials.tsv", lambda rows: rows.filter(~lone))
    told = cli("eval", reference / "scores/eval/fusion.tsv", key, "--intervals").stdout
    assert "draw the 6 speakers" in told


def test_published_figures(data):
    found = figures(data / "scores/evalita2009.tsv.gz")
    assert found["min_dcf_unnormalised"] == pytest.approx(0.0345930624, abs=1e-9)
    assert found["act_dcf_unnormalised"] == pytest.approx(0.0358778718, abs=1e-9)
    for name, eer, *negate in [
        ("softmax", 5.0578),
        ("amsoftmax", 3.1621),
        ("ocsoftmax", 2.1806, "--negate"),
    ]:
        found = figures(data / f"scores/asvspoof2019-{name}.txt.gz", *negate)
        assert 100 * found["eer"] == pytest.approx(eer, abs=1e-4)


def test_real_lists(data, tmp_path):
    folder, scores = data / "formats/lists", tmp_path / "scores"
    bob = np.loadtxt(folder / "scores-nonorm-dev", str)
    expected = roc_auc_score(bob[:, 0] == bob[:, 1], bob[:, 3].astype(float))
    assert figures(folder / "scores-nonorm-dev")["auc"] == pytest.approx(expected)

    rows = np.loadtxt(folder / "voxceleb1-o.txt", str)
    scores.write_text("".join(f"{k}.5 {m} {t}\n" for k, m, t in rows[::-1]))
    found = figures(scores, folder / "voxceleb1-o.txt")
    assert (found["trials"], found["eer"]) == (37_611, 0)

    with h5py.File(folder / "core-core_det5_key.h5") as file:
        mask, models, tests = (
            file["trial_mask"][()],
            *(file[f"ID/{one}_ids"].asstr()[()] for one in ("row", "column")),
        )
    scores.write_text(
        "".join(f"{models[m]} {tests[t]} {mask[m, t]}\n" for m, t in np.argwhere(mask))
    )
    found = figures(scores, folder / "core-core_det5_key.h5")
    assert (found["trials"], found["targets"], found["eer"]) == (
        np.sum(mask != 0),
        np.sum(mask > 0),
        0,
    )

    cli("export", folder / "score.final.nist", "--to", "kaldi", "--out", scores, "--replace")
    assert scores.read_text().splitlines()[2:5] == [
        "model3 test1 2.0",
        "model4 test1 3.0",
        "model1 test2 3.0",
    ]


@pytest.mark.parametrize("half", [0, 1])
def test_fusing_the_spoofing_detectors(data, tmp_path, half):
    files = sorted(data.glob("scores/asvspoof*"))
    lines = gzip.decompress(files[0].read_bytes()).decode().splitlines()
    train, test = tmp_path / "train", tmp_path / "test"
    for path, some in ((train, lines[half::2]), (test, lines[1 - half :: 2])):
        path.write_text("".join(line.rpartition(" ")[0] + "\n" for line in some))
    cli("fuse", *files, "--key", train, "--out", tmp_path / "fused")
    best = min(figures(one, test, *sign)["eer"] for one in files for sign in ([], ["--negate"]))
    assert figures(tmp_path / "fused", test)["eer"] <= best
