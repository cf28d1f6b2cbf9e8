"""A user's PettingZoo games."""

import gymnasium as gym
import numpy as np
import pettingzoo


class Nim(pettingzoo.AECEnv):
    """Take one or two, and whoever takes the last wins. With `again`, leaving exactly that many earns another move."""

    def __init__(self, pile=7, again=None, players=2, loser_gets=-1.0, masks=True, blind=False, unit=1.0):
        self.metadata, self.possible_agents = {"name": "nim"}, [f"p{i}" for i in range(players)]
        self.size, self.again, self.loser_gets, self.masks, self.blind, self.unit = (
            pile,
            again,
            loser_gets,
            masks,
            blind,
            unit,
        )

    def observation_space(self, agent):
        return gym.spaces.Discrete(self.size + 1)

    def action_space(self, agent):
        return gym.spaces.Discrete(2)

    def observe(self, agent):
        return 0 if self.blind else self.pile

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.pile = self.possible_agents[:], "p0", self.size
        self._settle()

    def step(self, action):
        mover, self.pile = self.agent_selection, max(0, self.pile - action - 1)
        self._settle()
        if not self.pile:
            self.rewards = {each: self.unit * (1.0 if each == mover else self.loser_gets) for each in self.agents}
        if self.pile != self.again:
            self.agent_selection = self.agents[1 - self.agents.index(mover)]

    def _settle(self):
        self.rewards, self.truncations = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, False)
        self.terminations = dict.fromkeys(self.agents, not self.pile)
        info = {"action_mask": np.array([1, self.pile > 1], np.int8)} if self.masks else {}
        self.infos = dict.fromkeys(self.agents, info)


class Doubled(pettingzoo.utils.BaseWrapper):
    def step(self, action):
        super().step(action)
        self.unwrapped.rewards = {each: 2 * reward for each, reward in self.unwrapped.rewards.items()}


def exact_values(pile, gamma, again=None):
    """Minimax: for each pile, the mover's value of taking one and of taking two."""
    q = {}
    for size in range(1, pile + 1):
        lefts = [size - taken for taken in (1, 2) if taken <= size]
        q[size] = [(1 if left == again else -1) * gamma * max(q[left]) if left else 1 for left in lefts]
    return q


pettingzoo.register("aec", "Nim-v0", Nim)
