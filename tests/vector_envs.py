"""Vector envs of a user's own. Name one as `vector_envs:Tracks-v0`."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv, VectorRewardWrapper
from gymnasium.vector.utils import batch_space

MODES = [mode.value for mode in AutoresetMode]


def registered(cls):
    gym.register(f"{cls.__name__}-v0", vector_entry_point=f"{__name__}:{cls.__name__}")
    return cls


@registered
class Tracks(VectorEnv):
    """Env i's episodes last i + 2 steps. Even envs reach a true end, and odd ones are cut off.

    It observes (i, t, a number drawn for the episode), and step t pays t + 1, and half as much again for action 1.
    It reuses its arrays, and pays nonsense for the step that `NextStep` spends on a reset.
    """

    single_observation_space = spaces.Box(0, 100, (3,), np.float32)
    single_action_space = spaces.Discrete(2)
    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, num_envs, mode="NextStep", device=None, declares=True, render_mode=None):
        self.num_envs, self.mode, self.device, self.render_mode = num_envs, mode, device, render_mode
        self.metadata = {**self.metadata, **({"autoreset_mode": AutoresetMode(mode)} if declares else {})}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.index, self.nonsense = np.arange(num_envs), 77.0 * declares
        self.state, self.over = np.zeros((num_envs, 3), np.float32), np.zeros(num_envs, bool)

    def out(self, array):
        return array if self.device is None else torch.tensor(array, device=self.device)

    def restart(self, mask):
        self.state[mask] = np.stack([self.index, 0 * self.index, self.draw()], axis=1)[mask]
        self.over = self.over & ~mask

    def draw(self):
        return self.np_random.random(self.num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.restart((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        return self.out(self.state), {}

    def step(self, actions):
        if self.device is not None:
            assert actions.device.type == self.device
            actions = actions.cpu().numpy()
        assert self.action_space.contains(actions)
        resetting = self.over
        assert self.mode == "NextStep" or not resetting.any()
        self.state[:, 1] += 1
        rewards = np.where(resetting, self.nonsense, self.state[:, 1] * (1 + actions / 2))
        self.over = ended = (self.state[:, 1] == self.index + 2) & ~resetting
        info = {"is_success": self.out(self.index % 2 == 0), "_is_success": ended}
        if self.mode == "SameStep" and ended.any():
            info = {"final_obs": self.out(self.state.copy()), "final_info": info} if self.nonsense else {}
        self.restart(ended if self.mode == "SameStep" else resetting)
        flags = ended & (self.index % 2 == 0), ended & (self.index % 2 == 1)
        return self.out(self.state), self.out(rewards), *map(self.out, flags), info

    def render(self):
        return [np.full((8, 8, 3), 20 * t, np.uint8) for t in self.state[:, 1]]


@registered
class Unseeded(Tracks):
    def draw(self):
        return np.random.default_rng().random(self.num_envs)


@registered
class Saving(Tracks):
    """It ignores its seed, and so comes back only through its state."""

    def __init__(self, num_envs, **arguments):
        super().__init__(num_envs, **arguments)
        self.count = int(np.random.default_rng().integers(1 << 40))

    def draw(self):
        self.count += 1
        return np.random.default_rng(self.count).random(self.num_envs)

    def state_dict(self):
        return {"state": self.state, "over": self.over, "count": self.count}

    def load_state_dict(self, state):
        self.state, self.over, self.count = state["state"], state["over"], state["count"]


@registered
class SavingTooLittle(Tracks):
    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


@registered
class Broken(Tracks):
    def __init__(self, num_envs, fault):
        super().__init__(num_envs, "SameStep")
        self.fault, self.calls = fault, 0

    def step(self, actions):
        obs, rewards, terminated, truncated, info = super().step(actions)
        self.calls += 1
        if self.calls == 2:
            match self.fault:
                case "raise":
                    raise ZeroDivisionError("the simulator broke")
                case "obs":
                    obs[1, 2] = np.nan
                case "reward":
                    rewards[1] = np.inf
                case "bounds":
                    obs[1, 2] = 1e6
                case "rows":
                    obs = obs[:1]
                case "flags":
                    terminated = False
                case "final":
                    info = {}
        return obs, rewards, terminated, truncated, info


class Tenfold(VectorRewardWrapper):
    def rewards(self, rewards):
        rewards *= 10
        return rewards
