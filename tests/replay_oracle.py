"""What a replay should hold, worked out naively from lists of whole episodes."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(eq=False)
class Recorded:
    """One episode. It has one more frame, and one more view, than it has steps."""

    env: int
    offset: int  # frames that its env made before it
    frames: list = field(default_factory=list)
    views: list = field(default_factory=list)  # what the policy saw, stacks included
    actions: list = field(default_factory=list)
    rewards: list = field(default_factory=list)
    terminals: list = field(default_factory=list)
    states: list = field(default_factory=list)
    cuts: list = field(default_factory=list)  # whether each action was random
    over: bool = False
    fulfilled: np.ndarray | None = None

    def __len__(self):
        return len(self.actions)


@dataclass
class Oracle:
    ring: int
    n: int
    gamma: float
    stack: int
    length: int = 1
    stride: int = 1
    burn_in: int = 0
    episodes: list = field(default_factory=list)

    def made(self, env):
        return sum(len(episode.frames) for episode in self.episodes if episode.env == env)

    def drawable(self):
        """Each (episode, t) at which a whole window starts."""
        found = []
        for episode in self.episodes:
            oldest = self.made(episode.env) - self.ring
            for t in range(0, len(episode), self.stride):
                complete = episode.over or t + self.length - 1 + self.n <= len(episode)
                adds_steps = t == 0 or t - self.stride + self.length < len(episode)
                history_held = episode.offset + t - self.burn_in - (self.stack - 1) >= oldest
                if complete and adds_steps and history_held:
                    found.append((episode, t))
        return found

    def goal_sources(self, episode, t, strategy):
        """The times whose achieved goal may stand in for the real one."""
        times = {
            "final": [len(episode)],
            "future": range(t + 1, len(episode) + 1),
            "episode": range(1, len(episode) + 1),
        }[strategy]
        return [time for time in times if episode.offset + time >= self.made(episode.env) - self.ring]

    def steps(self, start, rewards, terminals, cuts=None):
        """For each step of a window: its time, its return, its discount and the time it bootstraps from."""
        found = []
        for t in range(start, min(start + self.length, len(rewards))):
            times = list(range(t, min(t + self.n, len(rewards))))
            times = [time for time in times if not (cuts and any(cuts[t + 1 : time + 1]))]
            ends = [time for time in times if terminals[time]]
            times = [time for time in times if not ends or time <= ends[0]]
            total = sum(self.gamma ** (time - t) * rewards[time] for time in times)
            found.append((t, total, 0.0 if ends else self.gamma ** len(times), t + len(times)))
        return found


def under_goal(episode, start, goal, ends_on_success):
    """The rewards and ends of an episode that is read from `start` with another goal: 0 on reaching it, else -1."""
    rewards, terminals = list(episode.rewards[:start]), list(episode.terminals[:start])
    for t in range(start, len(episode)):
        place = episode.frames[t + 1]["achieved_goal"][0]
        reached, reached_real = place == goal[0], place == episode.frames[t]["desired_goal"][0]
        rewards.append(0.0 if reached else -1.0)
        if ends_on_success and reached:
            return rewards, [*terminals, True]
        terminals.append(episode.terminals[t] and not (ends_on_success and reached_real))
    return rewards, terminals


def under_mission(episode):
    return [*episode.rewards[:-1], 1.0], [*episode.terminals[:-1], True]
