"""Leaks between enrolment, tests, background and dev: avoided, refused or marked."""

import json
import shutil
from unicodedata import normalize

import numpy as np
import polars as pl
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from spkrec_mpi.cli.tables import print_results
from spkrec_mpi.data.corpus import read_corpus
from spkrec_mpi.data.segments import BACKGROUND
from spkrec_mpi.data.spans import SPAN_SCHEMA, find_overlaps, select_disjoint_segments
from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment.reporting import Reporting
from tests.running import cli, read_list, rewrite, run, score_files, stages_to_run
from tests.test_lists import append
from tests.test_prepare import tree, write_noise

TRAINED = "synthetic000-0-0"
DEV_TEST = "synthetic012-1-0"
ENROLLED = "synthetic018-0-0"
TESTED = "synthetic018-1-0"
QUICK = "systems={gmm={kind='gmm-ubm', norm='none'}}"
IDENTIFY = "task=identify", "systems={gmm={kind='gmm', components=[2, 4]}}"
EMBEDDINGS = "features={net={kind='embeddings', file='e.npz'}}", "systems={cosine={}}"


def get_audio_path(corpus, segment):
    speaker, day, _ = segment.split("-")
    return corpus / "audio" / speaker / f"day{day}" / f"{segment}.wav"


def set_fields(corpus, segment, **fields):
    def update_row(rows):
        for name, value in fields.items():
            previous = pl.col(name) if name in rows.columns else None
            field = pl.lit(None if value is None else str(value), pl.String)
            column = pl.when(segment=segment).then(field).otherwise(previous)
            rows = rows.with_columns(column.alias(name))
        return rows

    rewrite(corpus / "segments.tsv", update_row)


def collect_errors(job, *overrides):
    """Return the errors of a dry run, with paths that are relative to the corpus."""
    try:
        stages_to_run(job, job.parent / "out", *overrides)
    except UserError as error:
        return [message.replace(f"{job.parent}/corpus/", "") for message in error.args]
    return []


def list_leaks(summary):
    return {name: list(kinds) for name, kinds in summary["leaks"].items()}


def write_embeddings(corpus, **copies):
    ids = read_list(corpus / "segments.tsv")["segment"].to_list()
    vectors = np.random.default_rng(0).normal(size=(len(ids), 9))
    if copies:
        vectors[ids.index(copies["target"])] = vectors[ids.index(copies["source"])]
    np.savez(corpus / "e.npz", ids=ids, vectors=vectors)


SPANS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 9), st.integers(1, 6)), max_size=12)


@given(SPANS)
def test_overlaps_agree_with_a_comparison_of_all_pairs(triples):
    rows = {str(i): (track, start, start + size) for i, (track, start, size) in enumerate(triples)}
    spans = pl.DataFrame([(name, *row) for name, row in rows.items()], SPAN_SCHEMA, orient="row")
    pairs = {
        (first, second)
        for first, (track, start, end) in rows.items()
        for second, other in rows.items()
        if first != second and track == other[0] and start < other[2] and other[1] < end
    }
    queries = spans.select("segment").gather_every(2)
    references = spans.select("segment").gather_every(2, offset=1)
    actual = find_overlaps(spans, queries, references)
    expected = {first for first, second in pairs if int(first) % 2 < int(second) % 2}
    assert set(actual["segment"]) == expected
    assert set(actual.rows()) <= pairs
    selected = select_disjoint_segments(spans)
    assert not any(selected.issuperset(pair) for pair in pairs)
    assert selected | {first for first, second in pairs if second in selected} == set(rows)


LEAK_ERRORS = {
    TRAINED: f"segments.tsv:76: segment '{TESTED}' is evaluated, but all or part of the same "
    "audio is background at segments.tsv:2",
    ENROLLED: f"eval/trials.tsv:2: test segment '{TESTED}' shares audio with enrolment segment "
    f"'{ENROLLED}'; remove one of them",
    DEV_TEST: f"eval/trials.tsv:2: segment '{TESTED}' shares audio with segment '{DEV_TEST}' of "
    "dev, the set that trains, tunes or calibrates; remove one of them",
}


@pytest.mark.parametrize("other", LEAK_ERRORS)
@pytest.mark.parametrize("form", ["copy", "flac", "channel", "overlap", "mix"])
def test_shared_audio_is_refused(job, corpus, other, form):
    source = get_audio_path(corpus, other)
    target = get_audio_path(corpus, TESTED)
    samples, rate = soundfile.read(source, dtype="int16")
    stereo = np.column_stack([samples[::-1], samples])
    if form == "copy":
        shutil.copy(source, target)
    elif form == "flac":
        soundfile.write(target, samples, rate, format="FLAC")
    elif form == "channel":
        soundfile.write(target, stereo, rate)
        set_fields(corpus, TESTED, channel=2)
    elif form == "overlap":
        set_fields(corpus, other, end=1.7)
        set_fields(corpus, TESTED, path=source, start=1.5)
    else:
        soundfile.write(source, stereo, rate)
        set_fields(corpus, other, channel="mix")
        set_fields(corpus, TESTED, path=source, channel=1)
    assert collect_errors(job) == [LEAK_ERRORS[other]]


@pytest.mark.parametrize("form", ["adjacent", "sides", "same prefix", "silent channels"])
def test_distinct_audio_is_accepted(job, corpus, form):
    paths = [get_audio_path(corpus, segment) for segment in (TRAINED, TESTED)]
    trained, tested = (soundfile.read(path)[0] for path in paths)
    if form == "adjacent":
        set_fields(corpus, TRAINED, end=1.51)
        set_fields(corpus, TESTED, path=paths[0], start=1.5)
    elif form == "sides":
        soundfile.write(paths[0], np.column_stack([trained, tested]), 8000)
        set_fields(corpus, TRAINED, channel="A")
        set_fields(corpus, TESTED, path=paths[0], channel="B")
    elif form == "same prefix":
        soundfile.write(paths[1], np.concatenate([trained[:20000], tested[20000:]]), 8000)
    else:
        for segment, path, samples in zip((TRAINED, TESTED), paths, (trained, tested), strict=True):
            soundfile.write(path, np.column_stack([samples, 0 * samples]), 8000)
            set_fields(corpus, segment, channel="mix")
    assert collect_errors(job) == []


def test_a_run_refuses_a_leak_before_any_features(job, corpus, tmp_path):
    shutil.copy(get_audio_path(corpus, ENROLLED), get_audio_path(corpus, TESTED))
    with pytest.raises(UserError, match=r"trials\.tsv:2: test segment"):
        run(job, tmp_path / "out")
    assert "features" not in (tmp_path / "out/trace.tsv").read_text()


def test_identification_refuses_shared_audio(job, corpus):
    shutil.copy(get_audio_path(corpus, TESTED), get_audio_path(corpus, "synthetic018-1-1"))
    [error] = collect_errors(job, *IDENTIFY)
    assert error.startswith(f"identify/test.tsv:2: segment '{TESTED}' shares audio with")
    untuned = "task=identify", "systems={gmm.kind='gmm'}"
    assert collect_errors(job, *untuned) == []
    shutil.copy(get_audio_path(corpus, "synthetic021-0-0"), get_audio_path(corpus, TESTED))
    [error] = collect_errors(job, *untuned)
    assert error.startswith("identify/test.tsv:2: ") and "'synthetic021-0-0'" in error


@pytest.mark.parametrize("other", LEAK_ERRORS)
def test_equal_embeddings_are_refused(job, corpus, other):
    rewrite(corpus / "segments.tsv", lambda rows: rows.drop("path"))
    write_embeddings(corpus, source=other, target=TESTED)
    assert collect_errors(job, *EMBEDDINGS) == [LEAK_ERRORS[other]]


def test_unread_paths_count_only_with_times(job, corpus):
    rewrite(corpus / "segments.tsv", lambda rows: rows.with_columns(path=pl.lit("none")))
    write_embeddings(corpus)
    assert collect_errors(job, *EMBEDDINGS) == []
    set_fields(corpus, TRAINED, path="call.wav", channel="mix")
    set_fields(corpus, TESTED, path="call.wav", channel=2, start=7)
    assert collect_errors(job, *EMBEDDINGS) == [LEAK_ERRORS[TRAINED]]


def test_a_background_speaker_is_found_however_accents_are_stored(job, corpus):
    set_fields(corpus, TRAINED, speaker=normalize("NFD", "Zoë"))
    set_fields(corpus, TESTED, speaker=normalize("NFC", "Zoë"))
    [error] = collect_errors(job)
    assert "is also in the background data (segments.tsv:2)" in error


def test_a_sound_corpus_is_not_marked(reference):
    summary = json.loads((reference / "metrics.json").read_text())
    assert summary["leaks"] == {}
    assert summary["sets"]["eval"]["fusion"]["leaks"] == []


@pytest.mark.parametrize(
    ("segment", "fields", "kind", "text"),
    [
        (TESTED, {"session": "synthetic018-0"}, "same_session", "1 target trials (the first at"),
        (ENROLLED, {"session": None}, "unknown_session", "2 target trials (the first at"),
        (TESTED, {"speaker": "synthetic012"}, "shared_speakers", "such as 'synthetic012'"),
        (TESTED, {"speaker": None}, "unknown_speaker", f"such as '{TESTED}'"),
    ],
)
def test_labels_mark_a_set(job, corpus, tmp_path, segment, fields, kind, text):
    set_fields(corpus, segment, **fields)
    write_embeddings(corpus)
    summary = run(job, tmp_path / "out", *EMBEDDINGS)
    assert list_leaks(summary) == {"eval": [kind]}
    assert text in summary["leaks"]["eval"][kind]


@pytest.mark.parametrize(
    ("trial", "kinds"),
    [
        (f"{ENROLLED}\ttarget", ["own_enrolment", "same_session"]),
        (f"{DEV_TEST}\tnontarget", ["shared_segments", "shared_speakers"]),
        ("synthetic020-0-0\tnontarget", []),
    ],
)
def test_trials_that_name_a_leak_are_marked(job, corpus, tmp_path, trial, kinds):
    append(corpus / "eval/trials.tsv", f"synthetic018\t{trial}")
    summary = run(job, tmp_path / "out", QUICK)
    assert summary["sets"]["eval"]["gmm"]["leaks"] == kinds
    assert summary["sets"]["dev"]["gmm"]["leaks"] == []


def test_identification_is_marked_only_for_shared_sessions(job, corpus, tmp_path):
    assert run(job, tmp_path / "out", *IDENTIFY)["leaks"] == {}
    set_fields(corpus, TESTED, session="synthetic018-0")
    summary = run(job, tmp_path / "out", *IDENTIFY)
    assert list_leaks(summary) == {"identify-test": ["same_session"]}
    assert "identify/test.tsv:2" in summary["leaks"]["identify-test"]["same_session"]


def test_marks_and_warnings_reach_every_output(job, corpus, tmp_path, capsys, monkeypatch):
    plot_calls = []
    add_plot = Reporting._add_plot

    def record_plot(self, kind, *arguments):
        add_plot(self, kind, *arguments)
        plot_calls.append(self._plan.needed([self.plots[kind]])[-1].call)

    monkeypatch.setattr(Reporting, "_add_plot", record_plot)
    rewrite(corpus / "segments.tsv", lambda rows: rows.drop("session"))
    append(corpus / "segments.tsv", "spare\tspare.wav\tx\tf\t<script>spare")
    out = tmp_path / "out"
    overrides = QUICK, "systems.gmm.top=[4, 5]", "report.page=true", "ubm.components=4096"
    summary = run(job, out, *overrides)

    assert list_leaks(summary) == {"dev": ["unknown_session"], "eval": ["unknown_session"]}
    for name in ("grid.tsv", "report/results.tsv", "report/speakers.tsv"):
        assert set(read_list(out / name)["leaks"]) == {"unknown_session"}
    for call in plot_calls:
        _, title, panels, *_ = call.args
        assert title.endswith("(† possible leak)")
        assert all(name.endswith("†") for name, *_ in panels)
    print_results(summary, out)
    lines = capsys.readouterr().out.splitlines()
    rows = [line for line in lines if " gmm " in line or " fusion " in line]
    assert len(rows) == 6 and all("†" in row for row in rows)
    assert sum(line.startswith("† The figures of") for line in lines) == 2

    page = (out / "report.html").read_text()
    assert "<b>fusion</b> † has" in page and "<script>" not in page
    for text in (
        "the UBM gets",
        "too few to calibrate",
        "can accept nothing",
        "script&gt;spare",
        "may be too good: 12",
    ):
        assert text in page
    assert len(summary["warnings"]) == page.partition('class="warnings"')[2].count("<li>") == 6
    marker = (out / "metrics.json").read_bytes()
    assert stages_to_run(job, out, *overrides) == {}
    run(job, out, *overrides)
    assert (out / "metrics.json").read_bytes() == marker


@pytest.mark.parametrize("part", ["train", "Training", "train_set", "UBM"])
def test_training_rows_are_background(corpus, part):
    expected = read_corpus(corpus).segments.rows
    is_renamed = BACKGROUND & (pl.row_index() >= 8)
    column = pl.when(is_renamed).then(pl.lit(part)).otherwise("part")
    rewrite(corpus / "segments.tsv", lambda rows: rows.with_columns(part=column))
    assert read_corpus(corpus).segments.rows.equals(expected)


def test_unused_rows_are_counted(job, corpus, reference, tmp_path):
    rewrite(
        corpus / "segments.tsv",
        lambda rows: rows.with_columns(pl.col("part").replace("background", "train")),
    )
    set_fields(corpus, ENROLLED, part="train")
    line = append(
        corpus / "segments.tsv",
        "a\ta.wav\tsynthetic018\t\tf\ttrain",
        "b\tb.wav\tb\t\tf\textra",
        "c\tc.wav\tc\t\tf\textra",
    )
    enrolment_line = append(corpus / "eval/enrol.tsv", f"untried\t{ENROLLED}")
    warnings = run(job, tmp_path / "out")["warnings"]
    assert score_files(tmp_path / "out") == score_files(reference)
    assert warnings[0].startswith(f"segments.tsv:{line}: 1 rows with the part 'train' are not")
    assert warnings[1].startswith(f"segments.tsv:{line + 1}: 2 rows with the part 'extra' are not")
    assert warnings[2].startswith(f"eval/enrol.tsv:{enrolment_line}: 1 rows are not used")


def prepare_and_check(source, *arguments):
    """Return the log of `prepare` and the segments, once both tasks have accepted the corpus."""
    corpus = source.parent / "corpus"
    log = cli("prepare", source, "--out", corpus, *arguments).stderr
    stages_to_run(source.parent / "job.toml", source.parent / "out", corpus=corpus)
    stages_to_run(source.parent / "job.toml", source.parent / "out", *IDENTIFY, corpus=corpus)
    return log, read_list(corpus / "segments.tsv")


@pytest.fixture
def source(small_job, tmp_path):
    shutil.copy(small_job, tmp_path)
    return tree(tmp_path / "wav", files=4)


def test_prepare_treats_copied_sessions_as_one(source):
    for path in source.glob("*/day0/*.wav"):
        copy = path.parents[1] / "day1" / path.name
        soundfile.write(copy, *soundfile.read(path, dtype="int16"), format="FLAC")
    for path in source.glob("*/day1"):
        write_noise(path / "new.wav")
    log, segments = prepare_and_check(source)
    assert "left out 48 segments that are copies, such as '000/day1/0' (see '000/day0/0')" in log
    assert "2 speakers of eval have under two sessions" in log
    assert len(segments) == 60
    assert segments["session"].n_unique() == 12


def test_prepare_drops_audio_that_has_several_speakers(source):
    for path in source.glob("00[1-9]/day1/0.wav"):
        shutil.copy(source / "000/day0/0.wav", path)
    log, segments = prepare_and_check(source)
    assert "left out 10 segments whose audio is filed under several speakers" in log
    assert len(segments) == 86
    assert segments["session"].n_unique() == 24


def test_prepare_separates_overlapping_spans(small_job, tmp_path):
    shutil.copy(small_job, tmp_path)
    source = tmp_path / "kaldi"
    source.mkdir()
    write_noise(source / "meeting.wav", seconds=125)
    starts = range(120)
    (source / "wav.scp").write_text("meeting meeting.wav")
    (source / "segments").write_text("".join(f"u{i} meeting {i} {i + 1.5}\n" for i in starts))
    (source / "utt2spk").write_text("".join(f"u{i} s{i // 10}\n" for i in starts))
    _, segments = prepare_and_check(source)
    counts = segments.group_by("part", "speaker").len()
    assert counts.filter(~BACKGROUND)["len"].to_list() == [5] * 4
    assert counts.filter(BACKGROUND)["len"].min() >= 9


def test_prepare_keeps_your_tests_out_of_background_and_enrolment(source, tmp_path):
    for copy in ("001/day0/0.wav", "005/day0/0.wav"):
        shutil.copy(source / "001/day1/0.wav", source / copy)
    (tmp_path / "eval").write_text("001 001/day1/0.wav target\n001 002/day1/0.wav nontarget")
    (tmp_path / "dev").write_text("002 002/day1/1.wav target\n002 003/day1/0.wav nontarget")
    lists = "--trials", tmp_path / "eval", "--dev-trials", tmp_path / "dev"
    _, segments = prepare_and_check(source, *lists)
    assert "005/day0/0" not in segments["segment"]
    for name, excluded in [("eval", "001/day0/0"), ("dev", "002/day1/0")]:
        enrolled = read_list(tmp_path / "corpus" / name / "enrol.tsv")["segment"]
        assert len(enrolled) == 6 and excluded not in enrolled


def test_prepare_refuses_hidden_leaks_in_your_lists(source, tmp_path):
    trials = tmp_path / "trials"
    trials.write_text("1 000/day0/0.wav 000/day0/0.wav\n0 000/day0/0.wav 001/day1/0.wav")
    cli("prepare", source, "--trials", trials, "--out", tmp_path / "explicit")
    shutil.copy(source / "000/day0/0.wav", source / "001/day1/0.wav")
    log = cli("prepare", source, "--trials", trials, "--out", tmp_path / "out", fails=True).stderr
    assert f"{trials}:2: test segment '001/day1/0.wav' shares audio with enrolment" in log
    assert not (tmp_path / "out").exists()


def test_prepare_drops_copies_of_feature_files(tmp_path):
    rng = np.random.default_rng(0)
    for speaker in range(6):
        directory = tmp_path / "features" / str(speaker)
        directory.mkdir(parents=True)
        for name in "abc":
            np.save(directory / name, rng.normal(size=(100, 13)))
        shutil.copy(directory / "a.npy", directory / "d.npy")
    cli("prepare", tmp_path / "features", "--out", tmp_path / "corpus")
    names = read_list(tmp_path / "corpus/segments.tsv")["segment"]
    assert names.to_list() == [f"{speaker}/{name}" for speaker in range(6) for name in "abc"]


def test_prepare_takes_the_sessions_of_features_from_kaldis_segments(tmp_path):
    rng = np.random.default_rng(0)
    names = [f"{speaker}{session}{take}" for speaker in "abcd" for session in "12" for take in "xy"]
    for name in names:
        np.save(tmp_path / name, rng.normal(size=(100, 13)))
    (tmp_path / "feats.scp").write_text("".join(f"{name} {name}.npy\n" for name in names))
    (tmp_path / "utt2spk").write_text("".join(f"{name} {name[0]}\n" for name in names))
    (tmp_path / "segments").write_text("".join(f"{name} {name[:2]} 5 6\n" for name in names))
    cli("prepare", tmp_path, "--out", tmp_path / "corpus")
    segments = read_list(tmp_path / "corpus/segments.tsv")
    assert segments["session"].to_list() == [name[:2] for name in names]
    assert "start" not in segments


def test_prepare_does_not_evaluate_names_that_differ_only_in_case(source):
    for index, name in enumerate(["anna", "Anna", "ANNA", "ben", "Ben", "BEN", "cleo", "Cleo"]):
        (source / f"{index:03}").rename(source / name)
    _, segments = prepare_and_check(source)
    assert set(segments.filter(~BACKGROUND)["speaker"]) == {"008", "009", "010", "011"}
