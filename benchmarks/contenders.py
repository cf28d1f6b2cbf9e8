"""One timed training run of one library. Each function returns its seconds of training and its gradient steps.

    python -m benchmarks.contenders LIBRARY WORKLOAD_AS_JSON ARGUMENT

Libraries are imported late: Rejax has an environment of its own, which holds none of the others.
"""

import json
import os
import sys
import tempfile
import time
from typing import Any

from benchmarks.workloads import CAPACITY, CLIP, EPSILON, GAMMA, LR, TARGET_EVERY, Workload


def dqn_runner(workload: Workload, options: str = "") -> tuple[float, int]:
    """The summary's own figure, which includes logging and the closing checkpoint."""
    from dqn_runner import train

    with tempfile.TemporaryDirectory() as folder:
        if workload.env == "logs":
            import numpy as np

            np.savez(f"{folder}/logs.npz", **logged_steps())
            options = f"data.path={folder}/logs.npz"
        summary = train([*workload.overrides(options), f"run_dir={folder}/run"], quiet=True)
    return summary["train_seconds"], summary["updates"]


def logged_steps(count: int = 50_000) -> dict[str, Any]:
    """Random ones, of the sizes of ICU-Sepsis: 47 numbers and 25 actions, in episodes of 10."""
    import numpy as np

    rng = np.random.default_rng(0)
    steps = {"observations": rng.standard_normal((count, 47), np.float32), "actions": rng.integers(25, size=count)}
    return steps | {"rewards": rng.random(count, np.float32), "terminals": np.arange(count) % 10 == 9}


def d3rlpy(workload: Workload, threads: int) -> tuple[float, int]:
    """Its DiscreteCQL, with no logger or progress bar, and no gradient clipping."""
    import d3rlpy
    import torch

    torch.set_num_threads(threads)
    config = d3rlpy.algos.DiscreteCQLConfig(
        batch_size=workload.batch, learning_rate=LR, gamma=GAMMA, target_update_interval=TARGET_EVERY
    )
    algorithm, dataset = config.create(), d3rlpy.dataset.MDPDataset(**logged_steps())
    algorithm.build_with_dataset(dataset)
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    started = time.perf_counter()
    algorithm.fit(dataset, workload.steps, workload.steps, **quiet)
    return time.perf_counter() - started, algorithm.grad_step


def release(workload: Workload, options: str, folder: str) -> tuple[float, int]:
    """An earlier dqn-runner, unpacked in `folder`."""
    sys.path.insert(0, folder)
    return dqn_runner(workload, options)


def rejax(workload: Workload, capacity: int) -> tuple[float, int]:
    """Its whole loop and its own CartPole, compiled by JAX. It updates after each step of its envs, so it gets four."""
    import jax
    from flax import linen
    from rejax import DQN, PQN

    common = {"env": "CartPole-v1", "total_timesteps": workload.steps, "eval_freq": workload.steps}
    common |= {"learning_rate": LR, "gamma": GAMMA, "max_grad_norm": CLIP, "eps_start": EPSILON, "eps_end": EPSILON}
    if workload.rollouts:
        algorithm = PQN.create(**common, num_envs=32, num_steps=64, num_epochs=4, num_minibatches=16)
    else:
        algorithm = DQN.create(
            **common,
            agent_kwargs={"activation": "relu"},
            num_envs=workload.train_every,
            num_epochs=workload.updates,
            buffer_size=capacity,
            fill_buffer=workload.warm_up - 1,
            batch_size=workload.batch,
            target_update_freq=TARGET_EVERY,
            ddqn=False,
        )
        if workload.layer_norm:
            agent = algorithm.agent.clone(activation=lambda x: linen.relu(linen.LayerNorm()(x)))
            algorithm = algorithm.replace(agent=agent)
    algorithm = algorithm.replace(eval_callback=lambda *_: (), skip_initial_evaluation=True)
    key = jax.random.PRNGKey(0)
    train = jax.jit(algorithm.train).lower(key).compile()
    started = time.perf_counter()
    state, _ = jax.block_until_ready(train(key))
    return time.perf_counter() - started, int(state.q_ts.step)


def stable_baselines3(workload: Workload, threads: int, device: str = "cpu") -> tuple[float, int]:
    import ale_py  # noqa: F401  (registers the games)
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(threads)
    atari = workload.env == "breakout"
    model = DQN(
        "CnnPolicy" if atari else "MlpPolicy",
        VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4"), 4) if atari else "CartPole-v1",
        learning_rate=LR,
        buffer_size=CAPACITY,
        learning_starts=workload.warm_up,
        batch_size=workload.batch,
        gamma=GAMMA,
        train_freq=workload.train_every,
        gradient_steps=workload.updates,
        target_update_interval=TARGET_EVERY,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        max_grad_norm=CLIP,
        policy_kwargs=None if atari else {"net_arch": list(workload.hidden)},  # its default CNN is the Nature network
        device=device,
        seed=0,
    )
    started = time.perf_counter()
    model.learn(workload.steps)
    return time.perf_counter() - started, model._n_updates


def tianshou(workload: Workload, threads: int) -> tuple[float, int]:
    """Its collector and its update, with no trainer or logger around them, and no gradient clipping."""
    import gymnasium as gym
    import torch
    from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv
    from tianshou.utils.net.common import Net
    from tianshou.utils.torch_utils import policy_within_training_step

    torch.set_num_threads(threads)
    net = Net(state_shape=(4,), action_shape=2, hidden_sizes=workload.hidden)
    policy = DiscreteQLearningPolicy(model=net, action_space=gym.spaces.Discrete(2), eps_training=EPSILON)
    algorithm = DQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=LR),
        gamma=GAMMA,
        target_update_freq=TARGET_EVERY // workload.train_every * workload.updates,
        is_double=False,
        huber_loss_delta=1.0,
    )
    buffer = VectorReplayBuffer(CAPACITY, 1)
    collector: Any = Collector(
        algorithm, DummyVectorEnv([lambda: gym.make("CartPole-v1")]), buffer, exploration_noise=True
    )
    collector.reset()
    started, updates = time.perf_counter(), 0
    with policy_within_training_step(policy):
        collector.collect(n_step=workload.warm_up, random=True)
        for _ in range(workload.warm_up, workload.steps, workload.train_every):
            collector.collect(n_step=workload.train_every)
            for _ in range(workload.updates):
                algorithm.update(buffer, workload.batch)
                updates += 1
    return time.perf_counter() - started, updates


if __name__ == "__main__":
    library, workload = globals()[sys.argv[1]], Workload(**json.loads(sys.argv[2]))
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: workload.cores])
    print(json.dumps(library(workload, *json.loads(sys.argv[3]))))
