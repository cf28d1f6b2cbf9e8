"""A user's env module: CartPole, which may raise or take its process down at its 300th step."""

import os
import signal

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class Brittle(CartPoleEnv):
    def __init__(self, fault="none", render_mode=None):
        super().__init__()
        self.fault, self.steps = fault, 0

    def step(self, action):
        self.steps += 1
        if self.steps == 300 and self.fault == "raise":
            raise ValueError("the pole snapped")
        if self.steps == 300 and self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


gymnasium.register("Brittle-v0", Brittle, max_episode_steps=50)
