"""Playing episodes with a fixed policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dqn_runner.config.schema import EnvConfig, EvalConfig
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import ACTION_MASK, Episode, Step
from dqn_runner.errors import Interrupted
from dqn_runner.evaluation.policy import Policy
from dqn_runner.learning.mistakes import naming_own_classes
from dqn_runner.learning.values import greedy, random_action
from dqn_runner.system.seeding import isolated, stream
from dqn_runner.system.signals import Stop

RISK_LEVELS = tuple(i / 20 for i in range(1, 21))


class Watcher(Protocol):
    """Something that follows an evaluation, such as a video."""

    def before_step(self, pool: EnvPool, values: np.ndarray, action: int) -> None: ...

    def after_step(self, action: int, step: Step, over: bool) -> None:
        """`over` says that the episode ended here, by itself or at the cap."""


@dataclass(frozen=True)
class Evaluation:
    episodes: list[Episode]
    capped: int  # episodes that were stopped at `eval.max_steps`

    @property
    def returns(self) -> list[float]:
        return [episode.score for episode in self.episodes]

    def metrics(self) -> dict[str, Any]:
        values = {
            "return_mean": float(np.mean(self.returns)),
            "return_std": float(np.std(self.returns)),
            "length_mean": float(np.mean([episode.length for episode in self.episodes])),
            "capped": self.capped,
        }
        if any(episode.raw_score is not None for episode in self.episodes):
            raw = [each.score if each.raw_score is None else each.raw_score for each in self.episodes]
            values["raw_return_mean"] = float(np.mean(raw))
        if any("is_success" in episode.info for episode in self.episodes):
            values["success_rate"] = float(np.mean([episode.info.get("is_success", 0) for episode in self.episodes]))
        return values

    def risk(self) -> dict[str, dict[str, float]]:
        """By level α: the best (`var`) and the mean (`cvar`) of the worst α share of the returns."""
        returns = sorted(self.returns)
        tails = {str(level): returns[: max(1, round(level * len(returns)))] for level in RISK_LEVELS}
        return {
            "var": {level: tail[-1] for level, tail in tails.items()},
            "cvar": {level: float(np.mean(tail)) for level, tail in tails.items()},
        }


def evaluation_pool(config: EnvConfig, render_mode: str | None = None) -> EnvPool:
    """One env whose steps carry the task's rewards and ends, not those that learning sees."""
    plain = config.model_copy(update={"parallel": False, "clip_rewards": False, "life_loss": False})
    return EnvPool(plain, 1, 0, render_mode=render_mode, training=False)


def evaluate(
    policy: Policy,
    pool: EnvPool,
    config: EvalConfig,
    seed: int,
    watchers: Sequence[Watcher] = (),
    stop: Stop | None = None,
) -> Evaluation:
    """Play `config.episodes` in an `evaluation_pool`. The seed alone decides the result; no stream is disturbed."""
    rng, episodes, capped = stream(seed, "actions"), [], 0
    samples = policy.agent.samples_actions and not config.deterministic
    with isolated(seed), naming_own_classes():
        pool.reset(seed, policy.wrapper_states)
        for _ in range(config.episodes):
            policy.reset()
            for length in range(1, config.max_steps + 1):
                if stop and stop.signal:
                    raise Interrupted(stop.signal)
                values, mask = policy.step_values(pool.obs), pool.obs.get(ACTION_MASK)
                if config.epsilon and rng.random() < config.epsilon:
                    action = random_action(rng, len(values), mask, 0)
                else:
                    action = greedy((values + rng.gumbel(size=len(values)) if samples else values)[None], mask)[0]
                for watcher in watchers:
                    watcher.before_step(pool, values, action)
                (step,) = pool.step([action])
                for watcher in watchers:
                    watcher.after_step(action, step, step.episode is not None or length == config.max_steps)
                if step.episode is not None:
                    episodes.append(step.episode)
                    break
            else:
                capped += 1
                episodes.append(pool.restart(0))
    return Evaluation(episodes, capped)
