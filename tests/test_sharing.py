"""Runs that meet each other, damage, or a full disk; and cleaning up after them."""

import errno
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from spkrec_mpi.data import synthetic
from spkrec_mpi.errors import UserError
from spkrec_mpi.report import folder
from spkrec_mpi.store import Shard
from spkrec_mpi.usage import survey
from tests.running import command, run, score_files, spkrec, stages_to_run

VOICES = (
    "synthetic={background_speakers=12, test_speakers=4, files=1}",
    "ubm.components=4",
    "report.page=false",
)
OTHER = "systems.gmm.top=3"


def together(*runs):
    started = [
        subprocess.Popen(command("run", *words, "-j", 1), stderr=subprocess.PIPE, text=True)
        for words in runs
    ]
    return [(one.communicate(timeout=120)[1], one.returncode) for one in started]


def test_two_runs_share_a_store(small_job, reference, tmp_path):
    ended = together(
        *([small_job, "--store", tmp_path / "store", "--out", tmp_path / name] for name in "ab")
    )
    assert [status for _, status in ended] == [0, 0], ended
    assert score_files(tmp_path / "a") == score_files(tmp_path / "b") == score_files(reference)


def test_of_two_runs_in_one_folder_the_later_has_it(small_job, reference, tmp_path, monkeypatch):
    text = folder._text

    def interrupted(table):
        """The later run comes and goes while the first is writing its results."""
        if (tmp_path / "scores/dev/svm.tsv").exists():
            monkeypatch.undo()
            run(small_job, tmp_path)
        return text(table)

    monkeypatch.setattr(folder, "_text", interrupted)
    with pytest.raises(
        UserError, match=f"a later run .process {os.getpid()} on .* has taken this folder"
    ):
        run(small_job, tmp_path, "systems={svm={}}")
    assert score_files(tmp_path) == score_files(reference)


@pytest.mark.parametrize(
    "step", ["audio_files", "features", "ubm_update", "gathered", "metrics", "plot"]
)
def test_damage_is_mended_within_a_run(small_job, reference, tmp_path, caplog, step):
    out = shutil.copytree(reference, tmp_path / "out")
    for path in out.glob(f"store/{step}/*.h5"):
        path.write_bytes(path.read_bytes()[:-9])
    if step in ("features", "ubm_update"):
        for later in ("views", "trial_scores", "normalised", "gathered"):
            shutil.rmtree(out / "store" / later)
    run(small_job, out)
    assert "is damaged or gone" in caplog.text and score_files(out) == score_files(reference)
    actual = json.loads((out / "metrics.json").read_text())
    expected = json.loads((reference / "metrics.json").read_text())
    damage_warnings = [text for text in actual["warnings"] if "is damaged or gone" in text]
    actual["warnings"] = [text for text in actual["warnings"] if text not in damage_warnings]
    assert damage_warnings and actual == expected


def test_a_store_that_keeps_nothing_is_named(small_job, tmp_path, monkeypatch):
    monkeypatch.setattr(Shard, "write", lambda *_: None)
    with pytest.raises(UserError, match="do all hosts share it"):
        run(small_job, tmp_path)


def test_a_full_disk_is_one_fault_and_the_run_resumes(small_job, reference, tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill(path, content):
        if path.parent.name in ("views", "models"):
            write(path, content[:99])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    with (
        monkeypatch.context() as patch,
        pytest.raises(UserError, match=r"^[^\n]*No space left.*resume$"),
    ):
        patch.setattr(Path, "write_bytes", fill)
        run(small_job, tmp_path)
    assert not list(tmp_path.glob("store/*/.*"))
    with (tmp_path / "trace.tsv").open("a") as trace:
        trace.write("a line\tcut short")
    run(small_job, tmp_path, "report.page=true")
    assert score_files(tmp_path) == score_files(reference)
    assert "2 parts follow each other" in (tmp_path / "report.html").read_text()


def shards(store):
    return {str(path.relative_to(store)) for path in store.glob("*/*.h5")}


def test_clean_shows_first_and_removes_only_what_no_run_uses(small_job, reference, tmp_path):
    store = tmp_path / "store"
    run(small_job, tmp_path / "kept", OTHER, store=store)
    run(small_job, tmp_path / "kept", store=store)
    run(small_job, tmp_path / "deleted", "ubm.components=4", store=store)
    shutil.rmtree(tmp_path / "deleted")
    mine, fresh, stale = (
        store / "features" / name
        for name in ("mine.h5", f".a.{12 * '0'}.tmp", f".b.{12 * '0'}.tmp")
    )
    for path in (mine, fresh, stale):
        path.touch()
    os.utime(stale, (0, 0))
    before = shards(store)

    shown = spkrec("clean", store, stdin=subprocess.DEVNULL).stdout
    assert (
        f"In use by: {tmp_path}/kept" in shown and f"No longer there: {tmp_path}/deleted" in shown
    )
    assert "ubm_update" in shown and "--yes" in shown and shards(store) == before
    assert spkrec("clean", store, "--yes").returncode == 0
    assert shards(store) == shards(reference / "store") | {"features/mine.h5"}
    assert fresh.exists() and not stale.exists()
    assert stages_to_run(small_job, tmp_path / "kept", store=store) == {}


def test_clean_keeps_a_moved_run_and_an_unfinished_one(tmp_path, monkeypatch):
    run(Path("demo"), tmp_path / "first", *VOICES)
    monkeypatch.setattr(folder.RunFolder, "publish", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(Path("demo"), tmp_path / "first", *VOICES, OTHER)
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert "Nothing is unused" in spkrec("clean", moved, "--yes").stdout


def test_clean_refuses_any_other_folder(tmp_path):
    (tmp_path / "runs").mkdir()
    done = spkrec("clean", tmp_path, "--yes")
    assert done.returncode == 1 and "neither a store" in done.stderr


def test_a_moved_store_keeps_its_runs_apart(small_job, tmp_path):
    run(small_job, tmp_path / "a/run", store=tmp_path / "a/store")
    (tmp_path / "b").mkdir()
    store = (tmp_path / "a/store").rename(tmp_path / "b/store")
    run(small_job, tmp_path / "b/run", OTHER, store=store)
    assert survey(store) == ({tmp_path / "a/run", tmp_path / "b/run"}, set(), {})


def test_voices_are_in_use_while_they_are_made_and_are_mended(tmp_path, monkeypatch):
    write, unused = synthetic.write_bytes, []

    def watched(path, content):
        write(path, content)
        unused.append(survey(tmp_path / "store").unused)

    monkeypatch.setattr(synthetic, "write_bytes", watched)
    run(Path("demo"), tmp_path, *VOICES)
    assert unused and not any(unused)
    gone, cut = sorted(tmp_path.glob("store/synthetic/*/audio/*/*/*.wav"))[3::30]
    before = gone.read_bytes(), cut.read_bytes()
    gone.unlink()
    cut.write_bytes(before[1][:99])
    run(Path("demo"), tmp_path, *VOICES)
    assert (gone.read_bytes(), cut.read_bytes()) == before


def test_a_store_that_is_all_damaged_takes_few_starts(small_job, reference, tmp_path, caplog):
    out = shutil.copytree(reference, tmp_path / "out")
    for path in out.glob("store/*/*.h5"):
        path.write_bytes(b"")
    with caplog.at_level("INFO"):
        run(small_job, out)
    assert caplog.text.count("tasks to run") <= 3 and score_files(out) == score_files(reference)


def test_ctrl_c_ends_a_task_that_hangs(small_job, reference, tmp_path):
    out = shutil.copytree(reference, tmp_path / "out")
    for path in out.glob("store/features/*.h5"):
        path.unlink()
        os.mkfifo(path)
    words = command("run", small_job, "--out", out, "-j", 1, "--set", "ubm.components=4")
    started = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
    next(line for line in started.stderr if "tasks to run" in line)
    time.sleep(0.5)
    started.send_signal(signal.SIGINT)
    assert started.wait(30) == 130
