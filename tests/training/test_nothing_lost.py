"""No command removes or overwrites what it cannot make again, and every hint works when it is pasted."""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import processes
import pytest
import torch
import users_envs
from run_tools import assert_same_run, checkpoints, contents, resume, rows, run, settings, signalling, stopped, summary

from dqn_runner import load_policy
from dqn_runner.cli.run import main
from dqn_runner.errors import InputError, Interrupted, RunError
from dqn_runner.replay import memory
from dqn_runner.storage.folder import RunFolder

DQN_RUN = str(Path(sys.executable).with_name("dqn-run"))


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    run(folder := tmp_path_factory.mktemp("straight"))
    return folder


@pytest.fixture
def cut(tmp_path):
    """Its path needs quotes in a shell."""
    with stopped(70):
        run(tmp_path / "run")
    return (tmp_path / "run").rename(tmp_path / "my run [1]")


def pasted(text):
    return shlex.split(re.findall(r"dqn-run (['r].*)", text)[-1])


@pytest.mark.parametrize("also", [[], ["summary.json"]])
def test_a_run_whose_checkpoints_are_gone_does_not_start_again(cut, tmp_path, also):
    for path in cut.glob("checkpoints/step_*"):
        shutil.rmtree(path)
    for name in also:
        (cut / name).unlink()
    before = contents(cut)
    with pytest.raises(InputError, match="init_from") as refusal:
        resume(cut)
    assert contents(cut) == before
    hint = shlex.split(str(refusal.value).rpartition("with ")[2])
    assert main([*settings(), *hint, f"run_dir={tmp_path / 'new'}"]) == 0


def test_another_programs_events_stay(tmp_path):
    foreign = tmp_path / "tensorboard/events.out.tfevents.1700000000.host.7.0"
    foreign.parent.mkdir()
    foreign.write_bytes(b"theirs")
    run(tmp_path, "total_steps=40")
    resume(tmp_path, "total_steps=60")
    assert foreign.read_bytes() == b"theirs"


EDITS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "mark": lambda text: b"\xef\xbb\xbf" + text,
    "no last newline": lambda text: text.rstrip(),
}


def test_metrics_in_another_encoding_are_refused_and_kept(cut, capsys):
    path = cut / "metrics.jsonl"
    path.write_bytes(content := path.read_text().encode("utf-16"))
    assert main([f"resume={cut}"]) == 1
    assert "Save it as UTF-8" in capsys.readouterr().err
    assert path.read_bytes() == content


@pytest.mark.parametrize("edit", EDITS)
def test_metrics_that_an_editor_saved_go_on_whole(cut, straight, edit):
    path = cut / "metrics.jsonl"
    path.write_bytes(EDITS[edit](path.read_bytes()))
    assert main([f"resume={cut}/checkpoints/step_0000000040"]) == 0
    assert rows(cut) == rows(straight)


@pytest.mark.parametrize("shorten", [lambda text: text[:150], lambda text: text.split(b"\n", 2)[2]])
def test_shortened_metrics_stay_valid_with_each_line_once(cut, straight, capsys, shorten):
    path = cut / "metrics.jsonl"
    path.write_bytes(shorten(path.read_bytes()))
    assert main([f"resume={cut}/checkpoints/step_0000000040"]) == 0
    assert "has lost some of its lines" in capsys.readouterr().err
    assert rows(cut) == [row for row in rows(straight) if row["step"] > 40 or row in rows(cut)]


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2])
def test_a_closed_terminal_saves_unless_it_is_ignored(tmp_path, number):
    before = signal.signal(number, signal.SIG_DFL)
    try:
        with signalling(number, 30), pytest.raises(Interrupted) as raised:
            run(tmp_path / "a")
        assert (raised.value.exit_code, checkpoints(tmp_path / "a")) == (128 + number, [30])
        signal.signal(number, signal.SIG_IGN)
        with signalling(number, 30):
            assert run(tmp_path / "b")["status"] == "finished"
    finally:
        signal.signal(number, before)


@pytest.mark.parametrize(
    ("old", "new"), [("n_step: 3", "n_step: 1"), ("seed: 0", "seed: 1"), ("CartPole-v1", "CartPole-v0")]
)
def test_an_edited_config_is_held_to_the_same_rules(cut, old, new):
    path = cut / "config.yaml"
    original = path.read_text()
    path.write_text(original.replace(old, new))
    before = contents(cut)
    with pytest.raises(InputError, match=r"has been edited.*cannot change on resume"):
        resume(cut)
    assert contents(cut) == before
    path.write_text(original.replace("total_steps: 120", "total_steps: 90"))
    assert resume(cut)["steps"] == 90


def troubled(folder, trouble):
    return settings(f"env.id=users_envs:Troubled-v0 env.kwargs.trouble={trouble} eval.episodes=0 run_dir={folder}")


@pytest.mark.parametrize(
    ("trouble", "cause"), [("exit", "called sys.exit(0)"), ("hang", "env hangs"), ("hang_in_c", "env hangs")]
)
def test_an_env_that_exits_or_hangs_fails_the_run_by_name(tmp_path, trouble, cause):
    assert processes.exit_status(processes.impatient, troubled(tmp_path, trouble)) == 1
    assert cause in summary(tmp_path)["error"]
    assert "users_envs.py" in (tmp_path / "run.log").read_text()
    assert checkpoints(tmp_path) == [40]


def test_an_env_that_crashes_leaves_a_trace(tmp_path):
    assert processes.exit_status(processes.impatient, troubled(tmp_path, "crash")) == -signal.SIGSEGV
    assert re.search(r"Segmentation fault.*users_envs\.py", (tmp_path / "run.log").read_text(), re.S)


def test_a_bad_value_beside_resume_is_not_kept(cut, straight):
    with pytest.raises(RunError, match=r"(?s)diverged.*optimizer\.lr has not been kept") as failure:
        resume(cut, "optimizer.lr=1e38")
    assert main(pasted(str(failure.value))) == 0
    assert_same_run(cut, straight)


def test_the_way_back_from_a_change_is_named(cut, capsys):
    assert main([f"resume={cut}", "checkpoint.replay=false", "env.log_info=[x]", "total_steps=80"]) == 0
    assert main([*pasted(re.search("change them back.*", capsys.readouterr().out)[0]), "total_steps=90"]) == 0
    config = RunFolder(cut).read_config()
    assert (config.checkpoint.replay, config.env.log_info) == (True, [])


def test_going_back_sets_later_weights_apart(tmp_path):
    first = run(tmp_path, "checkpoint.snapshot_every=30 checkpoint.keep=9")
    lines = rows(tmp_path)
    main([f"resume={tmp_path}/checkpoints/step_0000000040", "total_steps=70", "optimizer.lr=0.1"])
    assert sorted(path.name for path in tmp_path.glob("checkpoints/snapshots/*")) == [
        f"step_00000000{n}.npz" for n in (30, 60)
    ]
    apart = tmp_path / "checkpoints/set_apart/1"
    assert {load_policy(path).step for path in apart.glob("step_*")} == {60, 80, 90, 120}
    assert rows(apart) == lines
    assert load_policy(apart / "best.npz").step > 40 < first["steps"]


@pytest.mark.parametrize(
    ("first", "then", "replayed"), [("", "", 103), ("env.episodic=true", "", 3), ("", "env.episodic=true", 3)]
)
def test_only_the_open_episode_of_an_episodic_env_is_replayed(tmp_path, capsys, first, then, replayed):
    options = "env.id=users_envs:Wage-v0 eval.episodes=0 env.wrappers=[{_target_:users_envs.Centre}]"
    run(tmp_path / "whole", options, "total_steps=110")
    run(tmp_path / "cut", options, first, "total_steps=103")
    users_envs.Wage.steps_taken = 0
    assert main([f"resume={tmp_path / 'cut'}", "total_steps=110", *then.split()]) == 0
    assert users_envs.Wage.steps_taken == replayed + 7
    assert ("add env.episodic=true" in capsys.readouterr().out) == (replayed > 5)
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_train_leaves_the_callers_random_streams(tmp_path):
    def draws(between):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(5)
        between()
        return random.random(), np.random.rand(), torch.rand(()).item()

    assert draws(lambda: (run(tmp_path), load_policy(tmp_path))) == draws(lambda: None)


def test_a_closed_stdout_is_quiet(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    piped = subprocess.Popen([DQN_RUN, *settings(f"run_dir={tmp_path}")], stdout=writer, stderr=subprocess.PIPE)
    closed = subprocess.run(["sh", "-c", '"$0" --cfg job >&-', DQN_RUN], stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (piped.communicate()[1], piped.returncode, closed.stderr, closed.returncode) == (b"", 0, b"", 0)
    assert summary(tmp_path)["status"] == "finished"


@pytest.mark.parametrize("module", ["hydra", "torch"])
def test_ctrl_c_while_importing_is_quiet(tmp_path, module):
    script = (
        "import signal, sys; from dqn_runner.cli import dqn_run\n"
        "signal.signal(2, signal.default_int_handler)\n"  # a shell's background job inherits it as ignored
        f"sys.addaudithook(lambda name, args: (name, *args[:1]) == ('import', '{module}') and signal.raise_signal(2))\n"
        "sys.exit(dqn_run())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=False)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (130, b"Stopped.\n", [])


def test_every_file_is_strict_json(tmp_path):
    run(tmp_path, "env.id=users_envs:Wage-v0 env.log_info=[odd]")
    RunFolder(tmp_path).write_summary({"recent_return": float("nan"), "nested": [float("inf")]})
    for text in [(tmp_path / "summary.json").read_text(), *(tmp_path / "metrics.jsonl").read_text().splitlines()]:
        json.loads(text, parse_constant=pytest.fail)
    assert summary(tmp_path)["recent_return"] is None


def test_the_advice_after_a_reached_goal_extends_the_run(tmp_path, capsys):
    assert run(tmp_path, "stop_at_return=1")["steps"] == 50
    assert main([f"resume={tmp_path}"]) == 0
    assert main(pasted(capsys.readouterr().out)) == 0
    assert summary(tmp_path)["steps"] == 240


def test_a_resume_that_lacks_memory_is_not_told_to_change_its_capacity(cut, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2000)
    with pytest.raises(InputError, match=r"start a new run with 'init_from=.*' buffer\.capacity="):
        resume(cut)


def test_what_a_save_lists_and_reads_does_not_grow_with_the_number_kept(tmp_path):
    options = "checkpoint.every=1 checkpoint.keep=999 buffer.capacity=999 eval.episodes=0"
    run(tmp_path / "many", options, "total_steps=70")
    listed = [len(json.loads(path.read_text())["replay"]) for path in tmp_path.glob("many/checkpoints/*/manifest.json")]
    assert (len(listed), max(listed)) == (70, 19)
    resume(tmp_path / "many", "total_steps=90", "checkpoint.keep=1")
    run(tmp_path / "few", options, "checkpoint.every=0 total_steps=90")
    assert_same_run(tmp_path / "many", tmp_path / "few")
    (manifest,) = tmp_path.glob("many/checkpoints/*/manifest.json")
    assert {path.name for path in tmp_path.glob("many/checkpoints/replay/*")} == json.loads(manifest.read_text())[
        "replay"
    ].keys()
