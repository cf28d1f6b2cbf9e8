"""docs/study.md and the example notebook, as they are written."""

import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOTEBOOK = ROOT / "examples/corridor.ipynb"
EXECUTE = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
notebook.cells += map(nbformat.v4.new_code_cell, sys.argv[2:])
nbformat.write(nbclient.execute(notebook, allow_errors=True), "done.ipynb")
"""
INTERRUPTED = """
import os, signal
class Impatient:
    def on_metrics(self, run, metrics):
        if metrics["step"] == 1000:
            os.kill(os.getpid(), signal.SIGINT)
train({**config, "run_dir": "cut"}, env=Corridor, callbacks=[Impatient()])
"""
AGAIN = """
again = train({"resume": "cut", "total_steps": 4000}, env=Corridor, quiet=True)
again["weights_sha256"] == summary["weights_sha256"]
"""


def test_the_notebook_shows_progress_and_survives_an_interrupt(loopback, tmp_path):
    loopback.run(sys.executable, "-c", EXECUTE, NOTEBOOK, INTERRUPTED, AGAIN, IPYTHONDIR=str(tmp_path))
    cells = json.loads((tmp_path / "done.ipynb").read_text())["cells"]
    _, first, second, cut, again = (cell["outputs"] for cell in cells if cell["cell_type"] == "code")
    assert not [output for output in first + second if output["output_type"] == "error"]
    (bar,) = (output["data"] for output in first if output["output_type"] == "display_data")
    assert '<progress value="3000" max="3000">' in "".join(bar["text/html"])
    assert float(first[-1]["data"]["text/plain"][0]) > -0.5  # the best policy averages 0.1, and a stuck one -5
    assert cut[-1]["traceback"] == ["Interrupted, and saved."]
    assert again[-1]["data"]["text/plain"] == ["True"]


def test_the_study(loopback, tmp_path, subtests):
    found = re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs/study.md").read_text(), re.DOTALL)
    (register, play), (paper,), commands = (
        [text for each, text in found if each == kind] for kind in ("python", "latex", "sh")
    )
    env = next(cell for cell in json.loads(NOTEBOOK.read_text())["cells"] if cell["cell_type"] == "code")
    (tmp_path / "corridor.py").write_text("".join(env["source"]) + "\n" + register)
    (tmp_path / "paper.tex").write_text(paper)
    commands, (typeset,) = ([text for text in commands if ("pdflatex" in text) == wanted] for wanted in (False, True))
    assert "Warning" not in loopback.run("sh", "-ec", "".join(commands))

    assert loopback.run(sys.executable, "-c", play).split()[-2:] == ["action", "1"]
    assert re.findall(r"^\{(.*?)\} & 2 ", (tmp_path / "report/table.tex").read_text(), re.M) == ["DQN", "DQN, n=3"]
    with closing(sqlite3.connect(tmp_path / "runs.db")) as store:
        parents = "select count(*), count(distinct value) from tags where key = 'mlflow.parentRunId'"
        assert store.execute(parents).fetchone() == (4, 1)
        assert store.execute("select distinct status from runs").fetchall() == [("FINISHED",)]

    with subtests.test("the paper"):
        if not shutil.which("pdflatex"):
            pytest.skip("needs pdflatex")
        loopback.run("sh", "-ec", typeset)
        assert (tmp_path / "paper.pdf").exists()
