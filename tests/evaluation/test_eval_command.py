import subprocess
import sys

import numpy as np
import pytest

from dqn_runner.cli.evaluate import main
from dqn_runner.envs.spec import Episode
from dqn_runner.evaluation.episodes import Evaluation
from dqn_runner.storage.folder import RunFolder

PAINTER = ("env=gym", "env.id=watched_envs:Painter-v0", "env.action_mask=true")


def test_the_seed_decides_the_episodes_and_none_are_those_of_training(saved_run, dqn_eval):
    run = saved_run(*PAINTER, "seed=0", "eval.episodes=3", "eval.every=8")
    first = dqn_eval(run)
    assert first == dqn_eval(run, "--seed", 0)
    assert len(set(first["returns"])) == first["episodes"] == 3
    assert first["return_mean"] == pytest.approx(sum(first["returns"]) / 3)
    assert not set(first["returns"]) & set(dqn_eval(run, "--seed", 1)["returns"])
    summary = RunFolder(run).read_summary()
    assert first["return_mean"] not in (summary["eval_return_mean"], summary["best_eval_return_mean"])
    assert dqn_eval(run, "--best")["best"] is True


def test_overrides_stand_anywhere_and_what_the_env_prints_stays_out_of_the_json(saved_run, dqn_eval):
    report = dqn_eval("+env.kwargs.length=2", "--episodes", 2, saved_run(*PAINTER), "env.kwargs.noisy=true")
    assert (report["lengths"], report["success_rate"], report["capped"]) == ([2, 2], 0, 0)


def test_an_endless_episode_stops_at_the_cap_and_is_counted(saved_run, dqn_eval, capfd):
    arguments = [str(saved_run(*PAINTER)), "env.kwargs.length=-1", "--max-steps", "7", "--episodes", "2"]
    report = dqn_eval(*arguments)
    assert (report["lengths"], report["capped"], report["success_rate"]) == ([7, 7], 2, 1)
    assert main(arguments) == 0
    assert "2 of 2 episodes hit the cap" in capfd.readouterr().out


def test_a_live_run_is_only_read(saved_run, dqn_eval):
    run = saved_run(*PAINTER)
    with RunFolder(run).locked():
        before = {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))}
        assert dqn_eval(run)["episodes"] == 10
        assert {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))} == before


def test_risk_is_read_from_the_lowest_returns():
    risk = Evaluation([Episode(score, 1, False, {}) for score in [4.0] * 7 + [-6.0, 1.0, -2.0]], 0).risk()
    assert len(risk["cvar"]) == 20
    assert [risk["var"][level] for level in ("0.05", "0.2", "0.3", "1.0")] == [-6, -2, 1, 4]
    assert [risk["cvar"][level] for level in ("0.05", "0.2", "0.5", "1.0")] == pytest.approx([-6, -4, 0.2, 2.1])


def test_random_actions_come_at_the_given_rate_on_top_of_epsilon(saved_run, dqn_eval):
    run = saved_run("env=gym", "env.id=dqn_runner/Gamble-v0")
    safe = dqn_eval(run, "--episodes", 1)["returns"] == [1]
    report = dqn_eval(run, "--episodes", 1000, "--random-action", 0.5, "--epsilon", 0.5, "--cvar")
    assert np.mean((np.array(report["returns"]) == 1) != safe) == pytest.approx(0.75 / 2, abs=0.05)
    assert report["cvar"]["0.05"] == -6
    assert report["cvar"]["1.0"] == pytest.approx(report["return_mean"])


def test_random_actions_obey_the_mask(saved_run, dqn_eval, tmp_path):
    dqn_eval(saved_run(*PAINTER), "--random-action", 1, "--record", tmp_path)
    assert {action for path in tmp_path.iterdir() for action in np.load(path)["actions"]} == {0, 1}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--episodes 0", "1 or more"),
        ("--episodes 1.5", "whole number"),
        ("--epsilon nan", "from 0 to 1"),
        ("--random-action 2", "from 0 to 1"),
        ("--seed -1", "0 or more"),
        ("--video clip.avi", ".mp4 or .gif"),
        ("--no-values", "Add --video"),
        ("another", "one run folder"),
        ("env.frame_stak=2", "env.frame_stack"),
        ("env.sticky=0", "Atari"),
        ("env=pong", "env.id=ID"),
        ("optimizer.lr=1", "cannot apply"),
        ("env.frame_stack=2", "stacked 2 deep"),
        ("env.action_mask=false env.id=CartPole-v1", "trained with actions 0..2, but CartPole-v1 now has actions 0..1"),
        ("env.action_mask=false env.id=Acrobot-v1", "now has observations [obs (6,)"),
    ],
)
def test_bad_arguments_are_refused(saved_run, refusal, arguments, words):
    assert words in refusal(saved_run(*PAINTER), *arguments.split())


def test_a_missing_run_or_best_policy_is_refused(saved_run, refusal, tmp_path):
    assert "does not exist" in refusal(tmp_path / "nothing")
    assert "no best policy" in refusal(saved_run(*PAINTER), "--best")


def test_help_does_not_wait_for_pytorch():
    code = "import sys; sys.modules['torch'] = None; from dqn_runner.cli.evaluate import main; main(['--help'])"
    assert "--random-action" in subprocess.check_output([sys.executable, "-c", code], text=True)
