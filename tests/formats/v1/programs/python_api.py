"""Version 1's Python interface, as its docs show it. Run it from an empty folder."""

import inspect
from pathlib import Path

import hydra
import yaml

from dqn_runner import load_policy, train
from dqn_runner.envs.make import make_env
from dqn_runner.errors import InputError, Interrupted, RunError
from dqn_runner.sweeps.task import Launcher

SHORT = ["total_steps=60", "agent.learning_starts=20", "agent.train_every=10", "agent.updates=1", "eval.episodes=1"]

first = train(["env=cartpole", "seed=1", "run_dir=first", *SHORT], quiet=True)
assert (first["status"], first["steps"], first["updates"]) == ("finished", 60, 4)

saved = yaml.safe_load(Path("first/config.yaml").read_text())
assert train({**saved, "run_dir": "again"}, quiet=True)["weights_sha256"] == first["weights_sha256"]

with hydra.initialize_config_module("dqn_runner.conf", version_base="1.3"):
    composed = hydra.compose("config", ["env=acrobot", "agent=c51", "run_dir=composed", *SHORT])
    assert train(composed, quiet=True)["env_id"] == "Acrobot-v1"
assert load_policy("composed").config.agent.v_min == -100

policy = load_policy("first", best=True)
env = make_env(policy.config.env)
obs, info = env.reset()
policy.reset()
over = False
while not over:
    values = policy.q_values(obs)
    action = policy.act(obs, info)
    assert action == values.argmax()
    obs, reward, terminated, truncated, info = env.step(action)
    over = terminated or truncated

try:
    train(["optimizer.lrr=1"])
except InputError as error:
    refusal = str(error)
assert "optimizer.lr" in refusal
assert issubclass(RunError, Exception)
assert issubclass(Interrupted, KeyboardInterrupt)
assert {"capacity", "check", "start", "wait", "stop", "close"} <= dict(inspect.getmembers(Launcher)).keys()
