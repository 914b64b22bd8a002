import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import spkrec_mpi
from tests.running import PROGRAMS, STEPS, scores, spkrec


def test_imports_point_down():
    command = [PROGRAMS / "lint-imports", "--no-cache"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_workers_load_nothing_heavy():
    program = f"import sys, spkrec_mpi.parallel.launch, {STEPS}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"polars", "matplotlib", "scipy.optimize", "scipy.special", "sklearn", "rich", "mpi4py"}
    assert not heavy & set(loaded)


def test_the_docs_new_system_takes_one_file_and_one_line(small_job, tmp_path):
    text = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
    pattern = r"(?s)such as `(\S+)`:\s+```python\n(.*?)```\s+and one line, `(.*?)`"
    file, source, line = re.search(pattern, text).groups()
    package = shutil.copytree(*spkrec_mpi.__path__, tmp_path / "spkrec_mpi")
    (tmp_path / file).write_text(source)
    wiring = package / "systems/__init__.py"
    wiring.write_text(wiring.read_text().replace("SYSTEMS = [", f"SYSTEMS = [{line}"))

    def verb(*words):
        done = spkrec(*words, env=os.environ | {"PYTHONPATH": str(tmp_path)})
        assert done.returncode == 0, done.stderr
        return done.stdout

    job = "run", small_job, "--set", "systems={correlations.segments=[9, 30]}", "--out"
    verb(*job, out := tmp_path / "run", "-j", 2)
    *own, test, _ = sorted(small_job.parent.glob("corpus/audio/synthetic018/*/*"))
    verb("enrol", out, "anna", *own, "--gender", "f")
    verdict = json.loads(verb("verify", out, "anna", test, "--json"))
    expected = scores(out, "eval/fusion")["synthetic018", test.stem]
    assert verdict["llr"] == pytest.approx(expected, abs=1e-5)
    assert "5-best" in verb(*job, tmp_path / "closed", "-j", 1, "--set", "task=identify")
