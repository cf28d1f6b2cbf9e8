import json
import signal
import subprocess
import sys

import pytest
import yaml
from omegaconf import OmegaConf

import dqn_runner
from dqn_runner.cli.guard import guarded
from dqn_runner.cli.run import main
from dqn_runner.errors import InputError, Interrupted, RunError

SMALL = [
    *("env=gym", "env.id=CartPole-v1", "total_steps=200", "network.hidden=[8]", "compile=false", "device=cpu"),
    *("agent.learning_starts=50", "eval.episodes=1"),
]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_and_refusals_import_nothing_heavy():
    script = (
        "import sys; from dqn_runner.cli.run import main\n"
        "assert [main([arg]) for arg in ('--help', '--version', '--cfg', 'sead=1')] == [0, 0, 0, 2]\n"
        "assert main(['-m', 'sead=1,2']) == 2\n"
        "assert not {'torch', 'gymnasium'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "prioritized, recurrent" in done.stdout


def test_cfg_prints_the_resolved_config_and_warns(capsys):
    assert main(["env=pong", "--cfg", "job", "buffer.priority.beta=1"]) == 0
    out, err = capsys.readouterr()
    assert yaml.safe_load(out)["env"]["frame_stack"] == 4
    assert "buffer.priority.beta has no effect" in err


@pytest.mark.parametrize(
    "typed", ["sead=1", "--seed 1", "resume=absent", "resume=", "-m seed=0,-1", "-m resume=absent"]
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, capsys, typed):
    assert main(typed.split()) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("error", "status", "printed"),
    [
        (InputError("buffer=[her] [/]"), 2, "Error: buffer=[her] [/]\n"),
        (RunError("NaN"), 1, "Error: NaN\n"),
        (Interrupted(signal.SIGTERM), 143, ""),
        (KeyboardInterrupt(), 130, "Stopped.\n"),
    ],
)
def test_the_guard(capsys, error, status, printed):
    def fail():
        raise error

    assert guarded(fail)() == status
    assert capsys.readouterr().err == printed


def test_a_moved_run_resumes_with_its_command_retyped(tmp_path, capsys):
    assert main([*SMALL, "run_dir=first"]) == 0
    moved = (tmp_path / "first").rename(tmp_path / "lr=0.1 (été)")
    assert main([*SMALL, f"resume={moved.name}", "total_steps=300"]) == 0
    resumed = json.loads((moved / "summary.json").read_text())
    assert resumed["weights_sha256"] == dqn_runner.train([*SMALL, "total_steps=300"], quiet=True)["weights_sha256"]
    assert "network.hidden=[8]" in resumed["overrides"]

    capsys.readouterr()
    assert main([f"resume={moved.name}", "run_dir=other"]) == 2
    assert "is not the folder being resumed" in capsys.readouterr().err
    assert main([f"resume={moved.name}", "env=acrobot"]) == 2
    assert "env cannot change on resume" in capsys.readouterr().err


def test_train_repeats_a_run_from_its_config_file():
    first = dqn_runner.train([*SMALL, "run_dir=first"], quiet=True)
    config = OmegaConf.load("first/config.yaml")
    assert dqn_runner.train(config, quiet=True)["weights_sha256"] == first["weights_sha256"]
    with pytest.raises(InputError, match="seed cannot change on resume"):
        dqn_runner.train({**config, "resume": "first", "seed": 9})
