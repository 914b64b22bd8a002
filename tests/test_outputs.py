"""No command replaces, appends to or deletes a file that spkrec did not write."""

import json
import os
import shutil
from pathlib import Path

import h5py
import pytest

from spkrec_mpi.errors import UserError
from spkrec_mpi.experiment.destination import list_run_files
from spkrec_mpi.experiment.jobfile import JobFile
from spkrec_mpi.ownership import MANIFEST_NAME
from tests.running import IDENTIFY, cli, run, score_files, spkrec

FULL_JOB = "report.page=true", "systems.gmm.top=[4, 5]"
RUN_OUTPUTS = [
    ".owner",
    "det.png",
    "grid.tsv",
    "metrics.json",
    "report.html",
    "report/det.pdf",
    "report/results.tsv",
    "resolved.toml",
    "run.log",
    "scores/eval/gmm.tsv",
    "system/background.json",
    "system/system.json",
    "trace.tsv",
]
USER_CONTENT = '{"notes": ["mine"]}\n'


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(USER_CONTENT)
    return path


def convert_to_first_release(directory):
    """Replace the manifest with version 0.1.0's list, and set the mtimes that its runs leave."""
    (directory / MANIFEST_NAME).unlink()
    results = json.loads((directory / "metrics.json").read_text())["files"]
    (directory / ".written").write_text("\0".join(results))
    names = [".owner", "trace.tsv", ".written", *results, "metrics.json", "run.log"]
    for mtime, name in enumerate(names):
        os.utime(directory / name, (mtime, mtime))


@pytest.fixture(scope="module")
def full_run(small_job, tmp_path_factory):
    """A run by the command, which has every kind of output."""
    directory = tmp_path_factory.mktemp("full")
    options = [token for override in FULL_JOB for token in ("--set", override)]
    result = spkrec("run", small_job, "--out", directory, "-j", 1, *options)
    assert result.returncode == 0, result.stderr
    return directory


@pytest.fixture
def run_directory(full_run, tmp_path):
    return shutil.copytree(full_run, tmp_path / "run")


@pytest.fixture
def scores_and_key(small_job, reference):
    return reference / "scores/eval/gmm.tsv", small_job.parent / "corpus/eval/trials.tsv"


@pytest.mark.parametrize("name", RUN_OUTPUTS)
def test_run_refuses_foreign_file_before_any_work(small_job, tmp_path, name):
    path = write_user_file(tmp_path / name)
    with pytest.raises(UserError, match=f"^{path}: not from a run[^\n]*$"):
        run(small_job, tmp_path, *FULL_JOB)
    assert read_tree(tmp_path) == {path: USER_CONTENT.encode()}


@pytest.mark.parametrize("is_first_release", [False, True])
@pytest.mark.parametrize("name", RUN_OUTPUTS)
def test_run_refuses_replaced_output(small_job, run_directory, name, is_first_release):
    if is_first_release:
        convert_to_first_release(run_directory)
    write_user_file(run_directory / name)
    expected = read_tree(run_directory)
    with pytest.raises(UserError, match=f"{name}: not from a run"):
        run(small_job, run_directory, *FULL_JOB)
    assert read_tree(run_directory) == expected


@pytest.mark.parametrize("is_first_release", [False, True])
def test_run_keeps_edited_scores(small_job, run_directory, is_first_release):
    if is_first_release:
        convert_to_first_release(run_directory)
    path = run_directory / "scores/eval/fusion.tsv"
    expected = path.read_text() + "m\tt\t1.0\n"
    path.write_text(expected)
    with pytest.raises(UserError, match=r"fusion\.tsv: not from a run, or modified"):
        run(small_job, run_directory)
    run(small_job, run_directory, "fusion.kind=none")
    assert path.read_text() == expected
    assert not (run_directory / "scores/dev/fusion.tsv").exists()


@pytest.mark.parametrize("state", ["current", "first release", "reset mtimes", "no hidden files"])
def test_run_replaces_its_own_results(small_job, run_directory, reference, state):
    if state != "current":
        convert_to_first_release(run_directory)
    if state == "reset mtimes":
        for mtime, path in enumerate(sorted(run_directory.rglob("*"))):
            os.utime(path, (mtime, mtime))
    if state == "no hidden files":
        for path in run_directory.glob(".*"):
            path.unlink()
    run(run_directory / "resolved.toml", run_directory)
    run(small_job, run_directory)
    assert score_files(run_directory) == score_files(reference)
    assert not list(run_directory.glob("report/*"))
    assert not (run_directory / "grid.tsv").exists()


def test_run_leaves_names_that_its_job_does_not_write(small_job, tmp_path):
    paths = [write_user_file(tmp_path / name) for name in ("grid.tsv", "report.html", ".written")]
    for _ in range(2):
        run(small_job, tmp_path)
    assert [path.read_text() for path in paths] == [USER_CONTENT] * 3


@pytest.mark.parametrize("overrides", [FULL_JOB, (*IDENTIFY, "report.page=true")])
def test_every_result_is_checked_before_the_work(small_job, tmp_path, overrides):
    results = run(small_job, tmp_path, *overrides)["files"]
    job_file = JobFile(tmp_path / "resolved.toml")
    assert set(results) <= set(list_run_files(job_file.job(), bool(job_file.axes)))


def test_run_keeps_job_file_named_resolved(job):
    path = job.rename(job.with_name("resolved.toml"))
    expected = path.read_text()
    with pytest.raises(UserError, match=r"resolved\.toml: not from a run"):
        run(path, path.parent)
    assert path.read_text() == expected


@pytest.mark.parametrize("name", ["run.log", "det.png"])
@pytest.mark.parametrize("is_dangling", [False, True])
def test_run_refuses_symbolic_link(small_job, full_run, tmp_path, name, is_dangling):
    (tmp_path / name).symlink_to(tmp_path / "missing" if is_dangling else full_run / name)
    with pytest.raises(UserError, match=f"{name}: not from a run"):
        run(small_job, tmp_path)


def test_default_directory_belongs_to_one_corpus(small_job, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(small_job, None, corpus=corpus)
    run(small_job, None, corpus=corpus.relative_to(tmp_path))
    expected = read_tree(Path("runs"))
    with pytest.raises(
        UserError, match=f"runs/job-corpus: holds a run on another corpus, {corpus}"
    ):
        run(small_job, None)
    assert read_tree(Path("runs")) == expected
    (tmp_path / "moved").mkdir()
    run(small_job, None, corpus=corpus.rename(tmp_path / "moved/corpus"))
    run(small_job, Path("runs/job-corpus"))


@pytest.mark.parametrize("name", ["det.png", "report.html", "report/tippett.pdf", "metrics.json"])
def test_eval_refuses_foreign_file_before_reading_scores(tmp_path, name):
    path = write_user_file(tmp_path / name)
    error = cli("eval", tmp_path / "missing", "--out", tmp_path, fails=True).stderr
    assert f"{path}: not from a run" in error
    assert read_tree(tmp_path) == {path: USER_CONTENT.encode()}


def test_eval_replaces_its_own_report(scores_and_key, tmp_path):
    cli("eval", *scores_and_key, "--out", tmp_path)
    cli("eval", *scores_and_key, "--out", tmp_path, "--c-miss", 2)
    assert json.loads((tmp_path / "metrics.json").read_text())["costs"]["c_miss"] == 2


def test_eval_over_first_release_keeps_a_newer_plot(scores_and_key, full_run, tmp_path):
    cli("eval", *scores_and_key, "--out", tmp_path)
    (tmp_path / MANIFEST_NAME).unlink()
    (tmp_path / ".written").write_text("det.png\0report.html")
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    shutil.copy(full_run / "det.png", tmp_path)
    assert "det.png: not from" in cli("eval", *scores_and_key, "--out", tmp_path, fails=True).stderr
    (tmp_path / "det.png").unlink()
    cli("eval", *scores_and_key, "--out", tmp_path)


def test_eval_refuses_run_that_has_only_its_scores(scores_and_key, run_directory):
    for name in ("resolved.toml", "run.log", "trace.tsv"):
        (run_directory / name).unlink()
    shutil.rmtree(run_directory / "system")
    assert "holds a run" in cli("eval", *scores_and_key, "--out", run_directory, fails=True).stderr


@pytest.fixture(params=["fuse", "export"])
def write_output(request, scores_and_key):
    """Return a function that runs the command on the scores of a system."""
    scores, key = scores_and_key
    command_options = ["--key", key] if request.param == "fuse" else ["--to", "kaldi"]

    def write(path, *options, system="gmm", fails=False):
        argv = request.param, scores.with_stem(system), *command_options, "--out", path, *options
        return cli(*argv, fails=fails)

    return write


@pytest.mark.parametrize("name", ["scores", "scores.gz"])
def test_single_output_replaces_only_its_own_file(write_output, tmp_path, name):
    path = write_user_file(tmp_path / name)
    assert "add --replace" in write_output(path, fails=True).stderr
    assert read_tree(tmp_path) == {path: USER_CONTENT.encode()}
    write_output(path, "--replace")
    first_content = path.read_bytes()
    write_output(path, system="sklr")
    assert path.read_bytes() != first_content
    write_output(tmp_path / "second")
    assert sorted(os.listdir(tmp_path)) == [MANIFEST_NAME, name, "second"]
    path.write_bytes(first_content + b"\n")
    assert "modified since" in write_output(path, fails=True).stderr


@pytest.mark.parametrize("name", ["scores", "scores.gz"])
def test_unrecorded_identical_file_is_accepted_but_not_adopted(write_output, tmp_path, name):
    write_output(tmp_path / name)
    (tmp_path / MANIFEST_NAME).unlink()
    write_output(tmp_path / name)
    assert "add --replace" in write_output(tmp_path / name, system="sklr", fails=True).stderr


def test_single_output_refuses_links_and_run_results(write_output, run_directory, tmp_path):
    (tmp_path / "link").symlink_to("missing")
    assert "symbolic link" in write_output(tmp_path / "link", "--replace", fails=True).stderr
    for name in ("grid.tsv", "scores/eval/fusion.tsv"):
        assert "add --replace" in write_output(run_directory / name, fails=True).stderr


def test_truncated_manifest_line_is_skipped(write_output, tmp_path):
    (tmp_path / MANIFEST_NAME).write_text('["scores", "sco')
    write_output(tmp_path / "scores")
    write_output(tmp_path / "scores", system="sklr")


def test_export_keeps_scores_and_key_apart(scores_and_key, tmp_path):
    scores, key = scores_and_key
    export = "export", scores, "--trials", key, "--to"
    outputs = "--out", tmp_path / "scores", "--key-out", tmp_path / "key"
    cli(*export, "kaldi", *outputs)
    cli(*export, "voxsrc", *outputs)
    expected = read_tree(tmp_path)
    assert "holds the key" in cli(*export, "kaldi", "--out", tmp_path / "key", fails=True).stderr
    swapped = "--out", tmp_path / "new", "--key-out", tmp_path / "scores"
    assert "holds the scores" in cli(*export, "kaldi", *swapped, fails=True).stderr
    assert read_tree(tmp_path) == expected


def test_clean_keeps_foreign_files_named_by_digest(run_directory):
    foreign = run_directory / f"store/cache/{'a' * 32}.h5"
    foreign.parent.mkdir()
    with h5py.File(foreign, "w") as file:
        file["embedding"] = [1.0, 2.0]
    shard = next(run_directory.glob("store/features/*.h5"))
    unused = shutil.copy(shard, shard.with_stem("a" * 32))
    cli("clean", run_directory, "--yes")
    assert foreign.exists()
    assert not unused.exists()
