"""One timed training run of each library, on the same workload. Each returns its steps/s and its gradient steps."""

import tempfile
import time
from dataclasses import dataclass
from typing import Any

LR, GAMMA, EPSILON, TARGET_EVERY, CAPACITY, CLIP = 1e-4, 0.99, 0.05, 1024, 100_000, 10


@dataclass(frozen=True)
class Workload:
    """Plain DQN with Adam, the Huber loss and one env. Epsilon is low throughout, so nearly every step runs the net."""

    title: str
    env: str
    hidden: tuple[int, ...]
    batch: int
    train_every: int
    updates: int
    warm_up: int
    steps: int

    @property
    def gradient_steps(self) -> int:
        return (self.steps - self.warm_up) // self.train_every * self.updates

    def overrides(self) -> list[str]:
        return (
            f"env={self.env} total_steps={self.steps} num_envs=1 device=cpu eval.episodes=0 checkpoint.every=0 "
            f"network.hidden=[{','.join(map(str, self.hidden))}] network.dueling=false buffer.capacity={CAPACITY} "
            f"optimizer.lr={LR} optimizer.eps=1e-8 optimizer.schedule.name=constant exploration=constant "
            f"exploration.start={EPSILON} agent.gamma={GAMMA} agent.batch_size={self.batch} agent.double=false "
            f"agent.learning_starts={self.warm_up} agent.train_every={self.train_every} agent.updates={self.updates} "
            f"agent.target_every={TARGET_EVERY} agent.loss=huber agent.max_grad_norm={CLIP}"
        ).split()


def dqn_runner(workload: Workload, *extra: str) -> tuple[float, int]:
    """The summary's own figure, which includes logging and the closing checkpoint."""
    from dqn_runner import train

    with tempfile.TemporaryDirectory() as folder:
        summary = train([*workload.overrides(), *extra, f"run_dir={folder}"], quiet=True)
    return summary["steps_per_second"], summary["updates"]


def stable_baselines3(workload: Workload, threads: int) -> tuple[float, int]:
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
        device="cpu",
        seed=0,
    )
    started = time.perf_counter()
    model.learn(workload.steps)
    return workload.steps / (time.perf_counter() - started), model._n_updates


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
    return workload.steps / (time.perf_counter() - started), updates
