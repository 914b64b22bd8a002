import csv
import re
from unicodedata import normalize

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkrec_mpi.data.corpus import read_corpus
from spkrec_mpi.data.table import read_table
from spkrec_mpi.errors import UserError, report
from tests.running import rewrite

CLEAN = "model\tsegment\tlabel\n007\tNA\ttarget\nZoë\t1e3\tnontarget\n"
SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "commas": CLEAN.replace("\t", ", "),
    "semicolons": CLEAN.replace("\t", ";"),
    "aligned": CLEAN.replace("\t", "   "),
    "capitals": CLEAN.replace("model", "Model").replace("segment", "SEGMENT"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\t\t\n\n"),
    "title": "Each model and segment to try\n\n" + CLEAN,
    "quotes": re.sub(r"([^\t\n]+)", r'"\1"', CLEAN),
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "no final newline": CLEAN.rstrip(),
}


def read(tmp_path, text):
    (tmp_path / "list.tsv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_table(tmp_path / "list.tsv", ["model", "segment"]).rows


def faults(corpus):
    with pytest.raises(UserError) as raised:
        read_corpus(corpus)
    return [fault.replace(f"{corpus}/", "") for fault in raised.value.args]


def append(path, *lines):
    """Returns the number of the first new line."""
    text = path.read_text()
    path.write_text(text + "".join(f"{line}\n" for line in lines))
    return text.count("\n") + 1


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms(tmp_path, form):
    rows = read(tmp_path, SAVED[form]).select("model", "segment", "label").rows()
    assert rows == [("007", "NA", "target"), ("Zoë", "1e3", "nontarget")]


names = st.text('aé0 ,;"=<\t', min_size=1, max_size=6).filter(lambda name: name == name.strip())


@given(st.lists(st.tuples(names, names), min_size=1, max_size=5), st.sampled_from("\t,;"))
def test_what_a_spreadsheet_writes_is_read_back(tmp_path, rows, separator):
    with open(tmp_path / "list.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("model", "segment"), *rows])
    table = read_table(tmp_path / "list.csv", ["model", "segment"])
    assert table.rows.drop("Line").rows() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: expected a header"),
        ("title\nmodel\tsegmnt\na\tb\n", ":2: expected a header .* found no segment"),
        ("model\tsegment\n", ":1: there are no rows"),
        ("model\tsegment\tModel\na\tb\tc\n", ":1: two columns are named 'model'"),
        ("title\n\nmodel,segment\n\na,b,c\n", ":5: more cells"),
        ('model,segment,note\na,b,"two\nc,d"\n', ":2: a quote is left open"),
        ("model segment label\na target\n", ":2: fewer cells"),
        (b"model\tsegment\nZo\xeb\tb\n", ":2: not UTF-8"),
    ],
)
def test_unreadable_lists(tmp_path, text, message):
    with pytest.raises(UserError, match=f"list.tsv{message}"):
        read(tmp_path, text)


def test_all_faults_come_together_with_their_lines(corpus):
    (corpus / "audio/synthetic000/day0/synthetic000-0-1.wav").unlink()
    segment = append(
        corpus / "segments.tsv",
        "synthetic001-0-0\taudio/synthetic001/day0/synthetic001-0-0.wav\tx\t\t\tdev",
    )
    enrol = append(corpus / "dev/enrol.tsv", "synthetic012\tSYNTHETIC012-0-0")
    trial = append(
        corpus / "eval/trials.tsv",
        "nobody\tsynthetic018-1-0\ttarget",
        "synthetic018\tsynthetic018-1-0\ttarget",
        "synthetic018\tsynthetic003-1-0\tnontarget",
        "synthetic018\tsynthetic019-1-0\tperhaps",
        "synthetic018",
    )
    expected = [
        "segments.tsv:3: no such audio file: audio/synthetic000/day0/synthetic000-0-1.wav",
        f"segments.tsv:{segment}: duplicate segment 'synthetic001-0-0', first on line 6",
        f"dev/enrol.tsv:{enrol}: unknown segment 'SYNTHETIC012-0-0': it is not in segments.tsv; "
        "did you mean 'synthetic012-0-0'?",
        f"eval/trials.tsv:{trial}: unknown model 'nobody': it is not in enrol.tsv",
        f"eval/trials.tsv:{trial + 1}: duplicate trial 'synthetic018' 'synthetic018-1-0', "
        "first on line 2",
        f"eval/trials.tsv:{trial + 2}: speaker 'synthetic003' of segment 'synthetic003-1-0' is "
        "also in the background data (segments.tsv:14)",
        f"eval/trials.tsv:{trial + 3}: the label is 'perhaps'; expected target or nontarget",
        f"eval/trials.tsv:{trial + 4}: the segment is missing",
        f"eval/trials.tsv:{trial + 4}: the label is ''; expected target or nontarget",
    ]
    assert sorted(faults(corpus)) == sorted(expected)


def test_a_flood_of_faults_is_counted(corpus):
    line = append(corpus / "dev/trials.tsv", *(f"synthetic012\t{at}\ttarget" for at in range(1020)))
    assert faults(corpus)[20:] == [
        f"dev/trials.tsv:{line + 20}: 1,000 more of that kind from here on"
    ]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("part", "backgrond", "did you mean 'background'"),
        ("part", None, "the part is missing"),
        ("speaker", None, "the speaker is missing"),
        ("start", "0:01", "not a span in seconds"),
        ("end", "0", "not a span in seconds"),
        ("end", "nan", "not a span in seconds"),
    ],
)
def test_a_wrong_cell(corpus, column, value, message):
    def change(rows):
        others = pl.col(column) if column in rows.columns else None
        first = pl.when(pl.row_index() == 0).then(pl.lit(value)).otherwise(others)
        return rows.with_columns(first.alias(column))

    rewrite(corpus / "segments.tsv", change)
    [fault] = faults(corpus)
    assert fault.startswith("segments.tsv:2: ") and message in fault


def test_the_report_counts_what_it_leaves_out(monkeypatch):
    monkeypatch.setattr(
        "spkrec_mpi.errors.log.error", lambda form, *parts: told.append(form % parts)
    )
    told, files = [], [f"{at}.wav: cut short" for at in range(30)]
    report(UserError(*files, "list:22: 1,000 more of that kind from here on"))
    first, *lines, last = told[0].splitlines()
    assert (first, len(lines), last) == (
        "error: 1,030 faults",
        21,
        "10 more of that kind: cut short",
    )


def test_accents_match_however_they_are_stored(corpus):
    for name, form in [("segments", "NFD"), ("dev/enrol", "NFC"), ("dev/trials", "NFD")]:
        path = corpus / f"{name}.tsv"
        path.write_text(re.sub(r"(?<!/)synthetic012", normalize(form, "Zoë"), path.read_text()))
    found = read_corpus(corpus)
    assert "Zoë" in found.sets["dev"].models and "Zoë" in found.sets["dev"].trials["model"]
    assert set(found.sets["dev"].enrolment["segment"]) <= set(found.segments.rows["segment"])


def test_missing_lists(corpus):
    (corpus / "segments.tsv").unlink()
    (corpus / "dev/enrol.tsv").unlink()
    (corpus / "eval/trials.tsv").unlink()
    names = ["segments.tsv", "dev/enrol.tsv", "eval/trials.tsv"]
    assert faults(corpus) == [f"{name}: No such file or directory" for name in names]


def test_other_names_of_columns_and_parts(corpus):
    def change(rows):
        rows = rows.with_columns(pl.col("part").replace("dev", "foreground"))
        return rows.rename({"gender": "Sex"}).with_columns(start_time=pl.lit("0,5"), stop=2)

    rewrite(corpus / "segments.tsv", change)
    rewrite(
        corpus / "dev/trials.tsv", lambda rows: rows.rename({"label": "key"}).with_columns(level=1)
    )
    found = read_corpus(corpus)
    assert found.segments.rows.select("gender", "Start", "End").row(0) == ("f", 0.5, 2)
    assert found.sets["dev"].trials["target"].sum() == 12
