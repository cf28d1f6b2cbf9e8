import csv
import os
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

from PIL import Image
from rich.console import Console

from dqn_runner.analysis.report import build_report
from dqn_runner.analysis.terminal import print_report
from dqn_runner.cli.report import main

LOG = [{"step": step, "eval_return_mean": step / 10} for step in (100, 200, 300)]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_everywhere(write_run, tmp_path, capsys):
    env, name = "=1+1<script>", "[/b]<i>$\\x$${y}:cat:\x1b迷"
    shown = "init_from='[/b]<i>$\\x$${y}:cat:\\x1b迷'"
    for seed in range(2):
        write_run(-2 - seed, seed, env=env, log=LOG)
        write_run(-1, seed, [f"init_from={name}"], {"init_from": name}, env=env, log=LOG)
    out = tmp_path / "new" / "report"
    assert main([str(tmp_path / "runs"), "--out", str(out)]) == 0

    page = Page((out / "report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "i", "link"}
    assert [link[:5] for link in page.links] == ["data:", "data:"]
    figures = ["".join(ElementTree.parse(out / file).getroot().itertext()) for file in ("curves.svg", "scores.svg")]
    for text in (capsys.readouterr().out, page.text, *figures):
        assert env in text
        assert shown in text
    best, other = csv.DictReader((out / "report.csv").read_text(encoding="utf-8").splitlines())
    assert (best["env"], best["overrides"], other["iqm"]) == (f"'{env}", shown, "-2.5")
    with Image.open(out / "curves.png") as image:
        assert (0x3F, 0x90, 0xDA) in {colour for _, colour in image.convert("RGB").getcolors(1 << 24)}


def test_runs_with_nothing_to_show_and_an_out_that_is_a_file(write_run, capsys):
    run = write_run(None, status="running")
    assert main([str(run), "--out", str(run / "config.yaml")]) == 2
    assert "cannot write there" in capsys.readouterr().err


def test_the_command_needs_no_torch_and_no_unicode_terminal(write_lr, tmp_path):
    write_lr(0.1, [1, 2], env="迷-v0")
    code = "import sys; from dqn_runner.cli.report import main; sys.exit(main() or 'torch' in sys.modules)"
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-c", code, tmp_path], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "[1.000, 2.000]" in done.stdout


def test_a_narrow_terminal_breaks_no_name_or_figure(write_lr, write_run, tmp_path):
    write_lr(0.0001, [14.6, -20.7], env="ALE/Pong-v5")
    write_lr(0.001, [-20, -21], env="ALE/Pong-v5")
    write_run(None, env="ALE/Pong-v5", status="running", log=LOG)
    write_run(None, seed=1, env="ALE/Pong-v5", status="failed")
    console = Console(width=80, record=True)
    print_report(build_report([tmp_path]), console)
    text = console.export_text()
    for part in ("optimizer.lr=0.0001", "± 24.96", "[-20.70,", "failed: 1", "so far: 30.00"):
        assert part in text
