"""Stable-Baselines3's default DQN, on the env and for the steps of one of our rows."""

import time

import gymnasium as gym

from benchmarks.experiments import Row
from benchmarks.hardware import hardware
from benchmarks.other_units import REWARD
from benchmarks.records import Record
from dqn_runner.envs.make import make_env
from dqn_runner.run.configure import compose


def name_of(row: Row) -> str:
    return f"sb3-{row.name}"


def run_sb3(row: Row) -> Record:
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.evaluation import evaluate_policy

    config = compose(row.overrides.split())

    def make() -> gym.Env:
        env = make_env(config.env)
        if config.env.action_bins:
            (low,), (high,) = env.action_space.low, env.action_space.high
            step, actions = (high - low) / (config.env.action_bins - 1), gym.spaces.Discrete(config.env.action_bins)
            env = gym.wrappers.TransformAction(env, lambda action: [low + action * step], actions)
        if config.env.id.startswith("MiniGrid"):
            from minigrid.wrappers import FlatObsWrapper

            env = FlatObsWrapper(env)
        return env

    torch.set_num_threads(1)
    model, started = DQN("MlpPolicy", make(), seed=0, device="cpu"), time.perf_counter()
    model.learn(config.total_steps)
    seconds = round(time.perf_counter() - started, 1)
    score, _ = evaluate_policy(model, gym.wrappers.TimeLimit(make(), 2000), 100, warn=False)
    measured = {"Return": round(score / (REWARD if config.env.wrappers else 1), 2)}
    return Record(name_of(row), 0, hardware(), config.total_steps, seconds, measured, [])
