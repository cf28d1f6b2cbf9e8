"""One env's step at a time, which is easier to write a test in than arrays over the envs are."""

from typing import NamedTuple

import numpy as np

from dqn_runner.envs.spec import Episode
from dqn_runner.envs.timesteps import BEGAN, ENDED, MOVED, TERMINAL, Slot, TimeSteps


class Step(NamedTuple):
    frame: dict  # the true successor, on an episode's last step too
    reward: float
    terminal: bool
    episode: Episode | None = None
    first: dict | None = None  # the next episode's first frame


def step_each(pool, actions):
    """A `Step` for each env, or None for one that did not move."""
    steps, found = pool.step(actions), []
    for env, event in enumerate(steps.events):
        frame = {name: each[env].copy() for name, each in steps.final.items()} if event & ENDED else pool.frame(env)
        first = pool.frame(env) if event & BEGAN else None
        outcome = float(steps.rewards[env]), bool(event & TERMINAL), steps.episodes.get(env), first
        found.append(Step(frame, *outcome) if event & MOVED else None)
    return found


def arrays(store, begins=(), moves=(), cut_off=()):
    """`TimeSteps` from first frames by env, (action, `Step`) by env, and the envs whose episodes are abandoned."""
    steps = TimeSteps(store.spec, store.num_envs)
    for env, (action, each) in dict(moves).items():
        slot, steps.actions[env] = Slot(steps, env), action
        (slot.move if each.episode is None else slot.end)(*each[:3])
        if each.episode is not None:
            steps.episodes[env] = each.episode
        if each.first is not None:
            slot.begin(each.first)
    steps.events[np.array(cut_off, int)] = ENDED
    for env, frame in dict(begins).items():
        Slot(steps, env).begin(frame)
    return steps


def latest_info(pool):
    """Of the first env of a pool in this process."""
    return pool._envs._envs[0]._info


def action_sent(pool, index):
    """As an env that tells it in `info` got it. An episode's end would hide that, so one is begun first."""
    pool.abandon(0)
    pool.step([index])
    return latest_info(pool)["action"]
