import re

import numpy as np
import pytest
from run_tools import rows, run, scalars, series, summary, tensorboard_values
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from dqn_runner.system.console import Display


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    env = "env.id=dqn_runner/BitFlip-v0 env.kwargs.bits=3 num_envs=2 buffer=[her,nstep] buffer.capacity=1000"
    run(folder, env, "optimizer.lr=0.003 exploration.start=1 exploration.end=0.4")
    return folder


def test_tensorboard_holds_the_same_values_as_the_lines(folder):
    lines = [(row["step"], key, float(np.float32(row[key]))) for row in rows(folder) for key in row if key != "step"]
    assert [scalar for scalar in scalars(folder) if not scalar[1].startswith(("final/", "steps_per"))] == lines
    assert {key for _, key, _ in lines} >= {"episode_return", "loss", "q_mean", "grad_norm", "eval_success_rate"}


def test_what_is_logged(folder):
    assert dict(series(folder, "epsilon")) == pytest.approx({20: 0.8, 40: 0.6, 60: 0.4, 80: 0.4, 100: 0.4, 120: 0.4})
    assert [step for step, _ in series(folder, "loss")] == [40, 60, 80, 100, 120]
    assert [step for step, _ in series(folder, "eval_return_mean")] == [50, 100]
    successes = [value for _, value in series(folder, "is_success")]
    assert 0 < series(folder, "success_rate")[-1][1] == pytest.approx(np.mean(successes))
    assert series(folder, "replay_fill")[-1][1] == (120 + 2 + len(successes)) / 1000


def test_the_summary(folder):
    found = summary(folder)
    assert (found["status"], found["steps"], found["updates"], found["device"]) == ("finished", 120, 25, "cpu")
    assert found["episodes"] == len(series(folder, "episode_length"))
    assert found["steps_per_second"] == pytest.approx(120 / found["train_seconds"])
    evaluations = [value for _, value in series(folder, "eval_return_mean")]
    assert found["best_eval_return_mean"] == max(found["eval_return_mean"], *evaluations)
    assert found["parameters"] == 9 * 8 + 8 + 2 * 8 + 8 * 4 + 4  # with layer norm, and dueling
    assert found.keys() >= {"eval_return_std", "weights_sha256", "versions", "command", "git_commit", "git_dirty"}


def test_tensorboard_can_read_the_hyperparameters(folder):
    (value,) = [value for _, value in tensorboard_values(folder) if value.tag == SESSION_START_INFO_TAG]
    assert value.metadata.plugin_data.plugin_name == "hparams"
    found = parse_session_start_info_plugin_data(value.metadata.plugin_data.content).hparams
    assert (found["optimizer.lr"].number_value, found["buffer"].string_value) == (0.003, "nstep,her")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(tmp_path, monkeypatch, capsys, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("FORCE_COLOR", "1") if terminal else monkeypatch.delenv("FORCE_COLOR", raising=False)
    run(tmp_path, quiet=False)
    out, line = capsys.readouterr().out, r"step 120/120  [\d,]+ steps/s  return \d+\.\d\d  time left 0:00:00"
    assert re.search(line, out)
    assert re.search(line, (tmp_path / "run.log").read_text())
    assert ("\x1b[" in out) == terminal
    assert out.count("\x1b[?25l") == out.count("\x1b[?25h"), "the cursor comes back"


def test_a_quiet_run_still_warns_and_logs(tmp_path, capsys):
    display = Display(quiet=True)
    display.say("[bold]early")
    display.log_to(tmp_path / "log")
    display.warn("careful")
    display.progress(50, 250, 2.0, None)
    assert tuple(capsys.readouterr()) == ("", "Warning: careful\n")
    assert re.search(r"(?s)\[bold]early.*careful.*time left 0:01:40", (tmp_path / "log").read_text())
