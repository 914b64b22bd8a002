import shutil
from itertools import product
from unicodedata import normalize

import numpy as np
import polars as pl
import pytest
import soundfile

from spkrec_mpi.data.corpus import read_corpus
from spkrec_mpi.data.id_lists import read_genders
from spkrec_mpi.errors import UserError
from spkrec_mpi.preparing.pipes import understand
from tests.running import cli, read_list, run


def write_noise(path, *arguments, channels=1, seconds=1, **options):
    """Write audio that differs from that of every other path."""
    rng = np.random.default_rng(list(str(path).encode()))
    samples = rng.normal(0, 0.1, (8000 * seconds, channels))
    soundfile.write(path, samples, 8000, *arguments, **options)


def tree(root, speakers=12, sessions=2, files=3):
    for number in np.ndindex(speakers, sessions or 1, files):
        parts = [f"{number[0]:03}", *[f"day{number[1]}"] * bool(sessions), f"{number[2]}.wav"]
        (path := root.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
        write_noise(path)
    return root


@pytest.fixture
def prepare(tmp_path):
    def prepare(*arguments, fails=False, **lists):
        for name, text in lists.items():
            (tmp_path / name).write_bytes(text.encode())
            arguments += ("--" + name.replace("_", "-"), tmp_path / name)
        result = cli("prepare", *arguments, "--out", out := tmp_path / "corpus", fails=fails)
        return result.stderr if fails else read_corpus(out)

    return prepare


def with_sides(corpus, name):
    rows = corpus.segments.rows.select("segment", "speaker", "session", "gender")
    enrolled = corpus.sets[name].enrolment.join(rows, on="segment").drop("segment").unique()
    return corpus.sets[name].trials.join(rows, on="segment").join(enrolled, on="model", suffix="_m")


def test_the_split_is_by_speaker_gender_and_session(prepare, tmp_path):
    source = tree(tmp_path / "wav", 30)
    lines = [f"{at:03}  | {'FM'[at % 2]} | dev-clean | 25.03 | |A|B" for at in range(30)]
    (tmp_path / "SPEAKERS.TXT").write_text("\n".join([";ID |SEX| SUBSET", *lines]))
    (source / "000/._0.wav").write_text("macOS")
    (source / "000/notes.txt").write_text("no audio")
    corpus = prepare(source)
    parts = corpus.segments.rows.select("speaker", "part").unique()
    assert dict(parts["part"].value_counts().rows()) == {"background": 18, "dev": 6, "eval": 6}
    for name in ("dev", "eval"):
        trials = with_sides(corpus, name)
        assert (trials["target"] == (trials["speaker"] == trials["speaker_m"])).all()
        assert (trials["session"] != trials["session_m"]).all()
        assert (trials["gender"] == trials["gender_m"]).all()
        assert (len(trials), trials["target"].sum()) == (12 * 15, 12 * 3)
    assert len(read_corpus(tmp_path / "corpus", identify=True).sets["identify-test"].models) == 12

    assert prepare(source).segments.rows.equals(corpus.segments.rows)
    assert "--replace" in prepare(source, "--seed", 1, fails=True)
    assert not prepare(source, "--seed", 1, "--replace").segments.rows.equals(corpus.segments.rows)


@pytest.mark.parametrize("speakers", [4, 7])
@pytest.mark.parametrize("job", ["baseline", "best", "classic", "identify", "ivector"])
def test_shipped_jobs_run_on_a_small_bare_corpus(prepare, small_job, tmp_path, job, speakers):
    for folder in sorted(small_job.parent.glob("corpus/audio/*"))[:speakers]:
        for session in folder.iterdir():
            shutil.copytree(session, tmp_path / "wav" / folder.name, dirs_exist_ok=True)
    prepare(tmp_path / "wav", genders="synthetic000 f\nsynthetic001,Male\n")
    found = run(job, tmp_path / "run", "report.page=false", corpus=tmp_path / "corpus")["sets"]
    last = found["identify-test" if job == "identify" else "eval"]
    assert all("targets" in one for one in last.values())
    assert ("fusion" in last) == (speakers > 4 and job != "identify")


def test_the_synthetic_audio_keeps_its_sessions(prepare, small_job):
    assert prepare(small_job.parent / "corpus/audio").segments.rows["session"].n_unique() == 48


def test_names_that_could_mislead(prepare, tmp_path):
    source, more = tree(tmp_path / "wav"), tree(tmp_path / "more", 1, 3)
    (more / "000/day2").rename(tmp_path / "day2"), shutil.rmtree(more / "000")
    (
        shutil.copytree(tmp_path / "day2", more / "005/may"),
        shutil.copytree(tmp_path / "day2", more / "005/june"),
    )
    shutil.copy(source / "000/day0/0.wav", source / "000/day0/001.wav")
    genders = ",speaker,gender\n" + "".join(
        f"{at + 1:03},{at:03},{'fm'[at % 2]}\n" for at in range(12)
    )
    corpus = prepare(
        source, more, genders=genders, trials="001 001/day1/0 target\n001 002/day1/0 imp"
    )
    rows = corpus.segments.rows
    assert set(rows["speaker"]) == {f"{at:03}" for at in range(12)}
    assert set(rows.filter(speaker="001")["gender"]) == {"m"}
    assert corpus.sets["eval"].enrolment["segment"].str.starts_with("001/").all()


@pytest.mark.parametrize(
    "sources", [[""], ["TRAIN"], ["TRAIN", "TEST"], ["TRAIN/DR1", "TRAIN/DR2"]]
)
def test_timits_dialects_are_no_speakers(prepare, tmp_path, sources):
    for part, dialect in product(["TRAIN", "TEST"], range(1, 9)):
        for folder in list(tree(tmp_path / part / f"DR{dialect}", 3, 0, 2).iterdir()):
            folder.rename(folder.with_name(f"F{part}{dialect}{folder.name}"))
    rows = prepare(*(tmp_path / one for one in sources)).segments.rows
    assert rows["speaker"].to_list() == [path.split("/")[-2] for path in rows["path"]]
    assert rows["session"].is_null().all()


def test_doubtful_speakers_are_pointed_out(tmp_path):
    source, out = tree(tmp_path / "languages", 4, 6, 1), tmp_path / "corpus"
    for name, other in [("000", "anna"), ("001", "Anna")]:
        (source / name).rename(source / other)
    (source / "speakers.csv").write_text("anna,f\nAnna,f\n002,m\n003,w\n")
    told = cli("prepare", source, "--out", out).stderr
    assert "so few speakers have 24 sessions" in told
    assert "'Anna' and 'anna' count as two" in told
    assert "no f or m for 1 speakers, such as '003'" in told
    assert "warning" not in cli("prepare", tree(tmp_path / "wav"), "--out", out, "--replace").stderr


def test_a_speaker_has_one_gender_in_all_sources(prepare, tmp_path):
    first, second = tree(tmp_path / "first", 12, 1), tree(tmp_path / "second", 12, 0)
    (second / "spk2gender").write_text("".join(f"{at:03} f\n" for at in range(12)))
    assert set(prepare(first, second).segments.rows["gender"]) == {"f"}
    (first / "spk2gender").write_text("003 m\n")
    assert "'003' has another gender" in prepare(first, second, fails=True)


def test_only_your_lists_that_would_be_replaced_are_refused(prepare, tmp_path):
    source, own = tree(tmp_path / "wav"), tmp_path / "corpus/lists/mine.txt"
    own.parent.mkdir(parents=True)
    own.write_text("001 001/day1/0 target\n001 002/day1/0 imp")
    assert len(prepare(source, "--trials", own).sets["eval"].trials) == 2
    written = tmp_path / "corpus/eval/trials.tsv"
    assert "would be replaced" in prepare(source, "--trials", written, "--replace", fails=True)


def test_a_misspelt_model_does_not_lose_a_segment_unseen(prepare, tmp_path):
    source, trials = tree(tmp_path / "wav"), "ann 001/day1/0 target\nann 002/day1/0 imp"
    found = prepare(source, trials=trials, enrol="ann 001/day0/0\nAnn 001/day0/1", fails=True)
    assert "enrol:2: the model 'Ann' has no trial; did you mean 'ann'?" in found


def test_voxcelebs_trials(prepare, tmp_path):
    trials = "1 000/day0/0.wav 000/day1/1.wav\r\n0 000/day0/0.wav 001/day0/2.wav"
    corpus = prepare(tree(tmp_path / "vox/wav").parent, trials=trials)
    assert corpus.sets["eval"].trials.rows() == [
        ("000/day0/0.wav", "000/day1/1.wav", True),
        ("000/day0/0.wav", "001/day0/2.wav", False),
    ]
    assert corpus.sets["eval"].enrolment.rows() == [("000/day0/0.wav",) * 2]
    assert not {"000", "001"} & set(with_sides(corpus, "dev")["speaker"])


@pytest.mark.parametrize(
    ("enrol", "trials"),
    [
        ("7 f a.sph:A,b.sph:B\n", "7 f c.sph:A\n7 f c.sph:B\n"),
        ("7 a:a\n7 b:b\n8 gone:a\n", "7,c,a,target,Y\n7,c,b,nontarget,N\n"),
        (
            "modelid\tsegment\tside\n7\ta\ta\n7\tb\tb\n",
            "modelid\tsegmentid\tside\n7\tc\ta\n7\tc\tb\n",
        ),
        ('\ufeffMy list\r\n"7";"a:A";"b:B"\r\n;;\r\n', "Test;Model\r\nc:A;7\r\nc:B;7\r\n"),
    ],
)
def test_nists_lists_name_sides(prepare, tmp_path, enrol, trials):
    source = tree(tmp_path / "wav")
    for name in "abc":
        write_noise(source / f"{name}.sph", "ULAW", channels=2, format="NIST")
    corpus = prepare(source, trials=trials, enrol=enrol)
    rows = corpus.segments.rows.select("segment", pl.col("path").str.slice(-5), "Channel")
    enrolled, tried = (
        one.join(rows, on="segment", maintain_order="left")
        .select("model", "path", "Channel")
        .rows()
        for one in (corpus.sets["eval"].enrolment, corpus.sets["eval"].trials)
    )
    assert enrolled == [("7", "a.sph", 0), ("7", "b.sph", 1)]
    assert tried == [("7", "c.sph", 0), ("7", "c.sph", 1)]


def test_faults_come_before_any_list_is_written(prepare, tmp_path):
    source = tree(tmp_path / "wav")
    found = prepare(source, trials="000/day0/0 000/day1/9 target\nnobody 0 nontarget\n", fails=True)
    assert "trials:1: no single file or utterance is '000/day1/9'" in found
    assert "trials:2: no single file or utterance is '0'" in found
    assert "trials:2: the model 'nobody'" in found
    write_noise(source / "003/day0/0.wav", channels=2)
    (source / "004/day0/0.wav").write_bytes((source / "004/day0/0.wav").read_bytes()[:999])
    found = prepare(source, fails=True)
    assert "003/day0/0.wav: has 2 different channels" in found and "004/day0/0.wav: cut" in found
    assert "a corpus needs" in prepare(tree(tmp_path / "few", 3), fails=True)
    tree(tmp_path / "deep/a", 2), tree(tmp_path / "deep/b", 2)
    assert "deeper than" in prepare(tmp_path / "deep", fails=True)
    assert not (tmp_path / "corpus").exists()


def test_many_files_with_one_fault_are_counted(prepare, tmp_path):
    files = sorted(tree(source := tmp_path / "wav", 8).glob("*/*/*"))
    for path in files[:46]:
        write_noise(path, channels=2)
    _, line = prepare(source, fails=True).splitlines()
    assert "like 45 more of the files; add --channel mix" in line
    assert (
        "lists of 4 speakers in"
        in cli("prepare", source, "--channel", "mix", "--out", tmp_path / "mixed").stdout
    )
    for path in files[:46]:
        path.write_text("no audio")
    _, first, *lines, last = prepare(source, fails=True).splitlines()
    assert (first, len(lines), last) == ("error: 46 faults", 20, "26 more faults")


def test_the_wrong_folder_gets_the_next_step(prepare, tmp_path):
    source = tree(tmp_path / "wav", 2)
    assert "found 2 speakers (day0, day1), but" in prepare(source / "000", fails=True)
    with pytest.raises(UserError, match=f"^[^\n]*spkrec prepare {source} --out corpus$"):
        read_corpus(source)


def test_accents_match_however_they_are_stored(prepare, tmp_path):
    source, apart = tree(tmp_path / "wav"), normalize("NFD", "Zoë")
    (source / "001").rename(source / apart)
    trials = f"Zoë Zoë/day1/0.wav target\nZoë {apart}/day1/1 target\nZoë 002/day1/0 imp"
    for lists in ({}, {"enrol": f"{apart} Zoë/day0/0"}):
        corpus = prepare(source, "--replace", trials=trials, genders=f"{apart} f", **lists)
        assert corpus.sets["eval"].trials["segment"][:2].to_list() == trials.split()[1:5:3]
        assert set(corpus.segments.rows.filter(speaker="Zoë")["stated_gender"]) == {"f"}


def test_a_kaldi_data_directory(prepare, tmp_path):
    (folder := tmp_path / "data/train").mkdir(parents=True)
    calls = [(f"s{at // 2}", f"call{at // 2}-{at % 2}") for at in range(16)]
    for _, name in calls:
        write_noise(tmp_path / f"{name}.sph", channels=2, seconds=4, format="NIST")
    lists = {
        "wav.scp": [f"{name} sph2pipe -f wav -p -c 2 -t 1: {name}.sph |" for _, name in calls],
        "segments": [
            f"{name}-{at} {name} {at} {end}" for _, name in calls for at, end in [(0, 1.5), (2, -1)]
        ],
        "utt2spk": [f"{name}-{at} {speaker}" for speaker, name in calls for at in (0, 2)],
        "spk2gender": [f"s{at} m" for at in range(8)],
    }
    for name, lines in lists.items():
        (folder / name).write_text("\r\n".join(lines))
    prepare(folder, trials="s0 call0-1-0 target\ns0 call1-1-0 nontarget\n")
    rows = read_list(tmp_path / "corpus/segments.tsv").filter(session="call5-1")
    assert rows.select("speaker", "gender", "start", "end", "channel").rows() == [
        ("s5", "m", "1.0", "2.5", "2"),
        ("s5", "m", "3.0", None, "2"),
    ]
    enrolled = read_list(tmp_path / "corpus/eval/enrol.tsv")["segment"].to_list()
    assert enrolled == ["call0-0-0", "call0-0-2", "call0-1-2"]

    (folder / "utt2spk").write_text("\n".join([*lists["utt2spk"][1:], "lost s0"]))
    found = prepare(folder, fails=True)
    assert "segments:1: the utterance 'call0-0-0' has no speaker" in found and "utt2spk:32" in found


@pytest.mark.parametrize(
    ("separator", "cell", "top"),
    [
        (" \t ", "{}", ""),
        (",", "{}", "Exported\n\n"),
        (" , ", "{}", "{header}\n"),
        (";", '"{}"', "\ufeff{header}\n;;\n"),
        (" ", "{}", "# Each segment and speaker\n# of 8 in all\n#\n## made today\n"),
        ("\t", '"{}"', "Genders\n{header}\n"),
    ],
)
def test_kaldis_lists_as_people_save_them(prepare, tmp_path, separator, cell, top):
    tree(tmp_path / "wav", 8, 0, 2)
    ids = [f"{at:03}" for at in range(8)]
    lists = {
        "wav.scp": [
            "Recording Path",
            *(f"r{one}{at} wav/{one}/{at}.wav" for one in ids for at in "01"),
        ],
        "segments": ["Utterance Recording Start End"]
        + [f"u{one}{at} r{one}{at} 2.5E-01 -1" for one in ids for at in "01"],
        "utt2spk": ["utt_id SPEAKER", *(f"u{one}{at} {one}" for one in ids for at in "01")],
        "spk2gender": ["Speaker Sex", *(f"{one} Female" for one in ids)],
    }
    for name, rows in lists.items():
        header, *lines = (separator.join(map(cell.format, row.split())) for row in rows)
        (tmp_path / name).write_text(top.format(header=header) + "\r".join(lines), "utf-8")
    prepare(tmp_path)
    rows = read_list(tmp_path / "corpus/segments.tsv")
    assert rows.select("segment", "path", "speaker", "gender", "start").rows() == [
        (f"u{one}{at}", f"{tmp_path}/wav/{one}/{at}.wav", one, "f", "0.25")
        for one in ids
        for at in "01"
    ]


def test_a_title_that_names_the_columns_is_no_header(tmp_path):
    (path := tmp_path / "genders").write_text("Each speaker and gender\nLee, Anna;F\nben m\n")
    assert read_genders(path) == {"Lee, Anna": "f", "ben": "m"}


@pytest.mark.parametrize(
    ("entry", "meaning"),
    [
        ("/a b/c.wav", ("/a b/c.wav", None, None, None)),
        ("/opt/sph2pipe -f wav -p -c 1 a.sph |", ("a.sph", "1", None, None)),
        ("flac -c -d -s 'a b.flac'|", ("a b.flac", None, None, None)),
        ("flac -cds a | sox -t wav - -r 8k -t wav - 2>/dev/null |", ("a", None, None, None)),
        ("sox -c 1 -t wavpcm -e signed-integer a -t wavpcm - |", ("a", None, None, None)),
        ("sox a.mp3 -t wav -r16000 -b 16 -c 1 - |", ("a.mp3", "mix", None, None)),
        ("sox a -c 1 -t wav - remix 2 trim 1:00 2.5 rate -v 8000 |", ("a", "2", 60, 62.5)),
        ("sph2pipe -t 10:20 a | sox - -t wav - trim 2 =30 |", ("a", None, 12, 20)),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le - |", ("a.m4a", None, None, None)),
        ("ffmpeg -ss 3 -i a -t 2 -ar 8000 -ac 1 -f wav pipe:1 |", ("a", "mix", 3, 5)),
        ("ffmpeg -i a -map_channel 0.0.1 -f wav - |", ("a", "2", None, None)),
    ],
)
def test_pipes_that_only_decode(entry, meaning):
    assert understand(entry) == meaning


@pytest.mark.parametrize(
    ("entry", "word"),
    [
        ("wav-reverberate a - |", "wav-reverberate"),
        ("cat a | gunzip |", "gunzip"),
        ("sox a -t wav - speed 0.9 |", "speed"),
        ("sox -v 2 a -t wav - |", "-v"),
        ("sox -r 8000 -t raw a -t wav - |", "-r 8000"),
        ("sox a b -t wav - |", "b"),
        ("sox a -t wav - ; touch b |", ";"),
        ("cat $HOME/a |", r"\$HOME/a"),
        ("flac -c a |", "-c a"),
        ("ffmpeg -i a -af atempo=2 -f wav - |", "atempo=2"),
        ("ffmpeg -i a -i b -f wav - |", "b"),
        ("ffmpeg -i a -acodec gsm -f wav - |", "gsm"),
        ("ffmpeg -i a -f mp3 - | ffmpeg -i - -f wav - |", "-f mp3"),
        ("sox a -t gsm - | sox -t gsm - -t wav - |", "-t gsm"),
    ],
)
def test_other_commands_are_refused_by_name(entry, word):
    with pytest.raises(UserError, match=f"'{word}'"):
        understand(entry)


def test_the_real_data_directory_is_refused(prepare, data):
    assert "wav.scp:1: the command 'sox' is never run, and with 'synth'" in prepare(
        data / "formats/kaldi/data-dir", fails=True
    )
