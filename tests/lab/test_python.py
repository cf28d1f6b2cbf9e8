"""`train` with a partial dict, and with a function for its env."""

import json
import re
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from run_tools import assert_same_run, resume, run, settings, stopped

from dqn_runner import load_policy, train
from dqn_runner.cli import evaluate
from dqn_runner.config.builtin import known_keys
from dqn_runner.errors import InputError
from dqn_runner.run.configure import compose
from dqn_runner.storage.folder import RunFolder

NAMELESS = [text for text in settings() if not text.startswith(("env=", "env.id="))]


def cartpole(limit=500):
    return gym.make("CartPole-v1", max_episode_steps=limit)


def test_a_partial_dict_says_what_overrides_would(tmp_path):
    given = {
        "env": {"name": "acrobot", "kwargs": {"render_mode": None}},
        "agent": {"name": "c51", "atoms": np.int64(11)},
        "buffer": ["prioritized", "nstep"],
        "network": {"hidden": (8, 8)},
        "optimizer.lr": 3e-4,
        "+note": "a, b",
        "eval": {"episodes": 0},
        "total_steps": 1e1,
    }
    typed = train({**given, "run_dir": tmp_path}, quiet=True)["overrides"]
    same = "env=acrobot env.kwargs.render_mode=null agent=c51 agent.atoms=11 buffer=[prioritized,nstep]"
    same += " network.hidden=[8,8] optimizer.lr=3e-4 eval.episodes=0 total_steps=10"
    assert RunFolder(tmp_path).read_config() == compose([*same.split(), "+note='a, b'"]) == compose(typed[:-1])


@pytest.mark.parametrize(
    ("config", "env", "message"),
    [
        ({"optimizer": {"lrr": 1}}, None, "Did you mean optimizer.lr"),
        ({"agent": {"_target_": dict}}, None, "Name a class as text"),
        (NAMELESS, cartpole(), "takes a function"),
        (NAMELESS, lambda: 3, "must return a new gymnasium.Env"),
        (NAMELESS, partial(lambda env: env, cartpole()), "the same env twice"),
        (NAMELESS, lambda size: None, "env.kwargs"),
    ],
)
def test_refusing(tmp_path, monkeypatch, config, env, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        train(config, env=env)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("more", ["env.episodic=true eval.video=true", "num_envs=2 env.parallel=true"])
def test_a_function_trains_as_its_id_would_and_is_needed_again(tmp_path, capsys, more):
    folder, function = tmp_path / "given", lambda limit: gym.make("CartPole-v1", max_episode_steps=limit)
    run(tmp_path / "registered", "env.max_episode_steps=15", more.replace("parallel=true", "parallel=false"))
    with stopped(30):
        train([*NAMELESS, *more.split(), "env.kwargs.limit=15", f"run_dir={folder}"], env=function, quiet=True)
    for without in (lambda: resume(folder), load_policy(folder).make_env):
        with pytest.raises(InputError, match="CartPole-v1, came from a function"):
            without()
    train({"resume": folder}, env=function, quiet=True)
    assert_same_run(folder, tmp_path / "registered")

    assert load_policy(folder, env=function).make_env().reset()[0].shape == (4,)
    assert evaluate.main([str(folder)]) == 2
    assert evaluate.main([str(folder), "env.id=CartPole-v1", "~env.kwargs.limit", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["step"] == 120
    with pytest.raises(InputError, match="env= would not be used"):
        train({"resume": tmp_path / "registered"}, env=function)


def test_the_script_for_those_who_switch(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/switching.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert (names["summary"]["updates"], names["action"] in (0, 1)) == (1000, True)
    assert set(re.findall(r"\b(?:agent|buffer|network|optimizer|exploration)(?:\.[a-z_]+)+", page)) <= set(known_keys())
