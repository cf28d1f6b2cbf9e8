"""Playing episodes with a fixed policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dqn_runner.config.schema import EnvConfig, EvalConfig
from dqn_runner.envs.base import Pool
from dqn_runner.envs.make import Tap, is_vectorized
from dqn_runner.envs.opening import open_pool
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Episode
from dqn_runner.envs.timesteps import REST, TimeSteps
from dqn_runner.errors import Interrupted
from dqn_runner.evaluation.matches import Match, rates
from dqn_runner.evaluation.policy import Policy
from dqn_runner.learning.mistakes import naming_own_classes
from dqn_runner.learning.values import greedy, mask_of, random_actions
from dqn_runner.system.seeding import isolated, stream
from dqn_runner.system.signals import Stop

RISK_LEVELS = tuple(i / 20 for i in range(1, 21))


class Watcher(Protocol):
    """Something that follows an evaluation in a `watched_pool`, such as a video."""

    def before_step(self, pool: Pool, values: np.ndarray, action: int) -> None: ...

    def after_step(self, steps: TimeSteps, over: bool) -> None:
        """`over` says that the episode ended here, by itself or at the cap."""


@dataclass(frozen=True)
class Evaluation:
    episodes: list[Episode]
    capped: int  # episodes that were stopped at `eval.max_steps`
    is_match: bool = False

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
            if not np.isnan(raw).all():
                values["raw_return_mean"] = float(np.nanmean(raw))
        if any("is_success" in episode.info for episode in self.episodes):
            values["success_rate"] = float(np.mean([episode.info.get("is_success", 0) for episode in self.episodes]))
        return values | (rates(self.returns) if self.is_match else {})

    def risk(self) -> dict[str, dict[str, float]]:
        """By level α: the best (`var`) and the mean (`cvar`) of the worst α share of the returns."""
        returns = sorted(self.returns)
        tails = {str(level): returns[: max(1, round(level * len(returns)))] for level in RISK_LEVELS}
        return {
            "var": {level: tail[-1] for level, tail in tails.items()},
            "cvar": {level: float(np.mean(tail)) for level, tail in tails.items()},
        }


def evaluation_pool(config: EnvConfig, num_envs: int = 1, episodes: int = 1) -> Pool:
    """Envs whose steps carry the task's rewards and ends, not those that learning sees.

    There are as many as training's `num_envs`, if the episodes need so many, and if no episode depends on those before
    it. Otherwise a single env plays them in turn, and a vector env keeps the size that it was trained at.
    """
    safe, wanted = num_envs if is_vectorized(config) else 1, 1 if config.game else min(num_envs, episodes)
    pool = open_pool(_unaided(config, False), safe, 0, training=False)
    if pool.episodic and wanted != safe:
        pool.close()
        pool = open_pool(_unaided(config, not is_vectorized(config) and config.parallel), wanted, 0, training=False)
    return pool


def watched_pool(config: EnvConfig, render_mode: str | None = None, tap: Tap | None = None) -> EnvPool:
    """An `evaluation_pool` of one env, in this process."""
    return EnvPool(_unaided(config, False), 1, 0, render_mode=render_mode, training=False, tap=tap)


def _unaided(config: EnvConfig, parallel: bool) -> EnvConfig:
    return config.model_copy(update={"parallel": parallel, "clip_rewards": False, "life_loss": False})


def evaluate(
    policy: Policy,
    pool: Pool,
    config: EvalConfig,
    seed: int,
    watchers: Sequence[Watcher] = (),
    stop: Stop | None = None,
    match: Match | None = None,
) -> Evaluation:
    """Play `config.episodes`. The seed alone decides the result; no stream is disturbed.

    In each round every env plays one episode to its end. Taking the first episodes to end would favour short ones.
    """
    # Episodes share out the streams by the run's `num_envs`, so that the pool's size changes no random action.
    rngs = [stream(seed, "actions", *[i] * bool(i)) for i in range(min(policy.config.num_envs, config.episodes))]
    episodes: list[Episode] = []
    capped = 0
    with isolated(seed), naming_own_classes():
        pool.reset(seed, policy.wrapper_states)
        for first in range(0, config.episodes, pool.num_envs):
            if first:
                pool.next_episodes()
            playing = {
                env: rngs[(first + env) % len(rngs)] for env in range(min(pool.num_envs, config.episodes - first))
            }
            if match:
                match.begin(seed, first)
            ended = _play(policy, pool, config, playing, watchers, stop, match)
            capped += len(playing)
            ended |= {env: pool.abandon(env) for env in playing}
            episodes += [match.scored(ended[env]) if match else ended[env] for env in sorted(ended)]
    return Evaluation(episodes, capped, match is not None)


def _play(
    policy: Policy,
    pool: Pool,
    config: EvalConfig,
    playing: dict[int, np.random.Generator],
    watchers: Sequence[Watcher],
    stop: Stop | None,
    match: Match | None,
) -> dict[int, Episode]:
    """Each env in `playing` leaves it when its episode ends. Those that are left have hit the cap."""
    state, ended = np.zeros((pool.num_envs, policy.network.state_size), np.float32), {}
    samples = policy.agent.samples_actions and not config.deterministic
    all_rows = not pool.can_rest or policy.network.device.type == "cuda"  # one shape is one graph
    for length in range(1, config.max_steps + 1):
        if stop and stop.signal:
            raise Interrupted(stop.signal)
        some, mask = len(playing) < pool.num_envs, mask_of(pool.obs)
        if some and not all_rows:
            rows, values = list(playing), np.zeros((pool.num_envs, pool.spec.num_actions), np.float32)
            own = state[rows]
            values[rows] = policy.step_values({name: obs[rows] for name, obs in pool.obs.items()}, own)
            state[rows] = own
        else:
            values = policy.step_values(pool.obs, state)
        actions = greedy(values, mask).tolist()
        for env, rng in playing.items() if config.epsilon or samples else ():
            allowed = None if mask is None else mask[env, None]
            if config.epsilon and rng.random() < config.epsilon:
                actions[env] = random_actions(rng.random(1), values.shape[1], allowed).item()
            elif samples:
                actions[env] = greedy(values[env, None] + rng.gumbel(size=values.shape[1]), allowed).item()
        if match:
            actions = [match.move(pool, actions[0])]
        if some and pool.can_rest:
            actions = [action if env in playing else REST for env, action in enumerate(actions)]
        for watcher in watchers:
            watcher.before_step(pool, values[0], actions[0])
        steps = pool.step(actions)
        for watcher in watchers:
            watcher.after_step(steps, bool(steps.episodes) or length == config.max_steps)
        for env, episode in steps.episodes.items():
            if playing.pop(env, None):
                ended[env] = episode
        if not playing:
            break
    return ended
