import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.running import PROGRAMS


def test_the_tutorials_commands_run(small_job, tmp_path):
    shutil.copytree(small_job.parent / "corpus", tmp_path / "runs/demo/store/synthetic/voices")
    text = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
    environment = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    printed = ""
    for language, block in re.findall(r"(?s)```(sh|python)\n(.*?)```", text):
        program = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
        printed += subprocess.check_output(
            [*program, block], cwd=tmp_path, env=environment, text=True
        )
    assert "better in % of draws" in printed
    ratio = re.search(r"accept: log-likelihood ratio (\S+),", printed)[1]
    assert float(printed.splitlines()[-1].split()[0]) == float(ratio)
    assert (tmp_path / "runs/first/report.html").exists()
