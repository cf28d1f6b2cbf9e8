"""MiniGrid's Fetch, with held-out missions and hindsight."""

from typing import Any, cast

import numpy as np
from gymnasium import spaces
from minigrid.core.constants import COLOR_NAMES, OBJECT_TO_IDX
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Wall
from minigrid.envs import FetchEnv

from dqn_runner.envs.tasks import Outcome, whole_number

HELD_OUT = frozenset({("green", "ball"), ("purple", "key")})

_EMPTY = (OBJECT_TO_IDX["empty"], 0, 0)


def mission_for(colour: str, kind: str) -> str:
    return f"fetch a {colour} {kind}"


class Fetch(FetchEnv):
    """Pick up the object that the mission names. Picking up any object ends the episode."""

    def __init__(
        self, size: int = 6, objects: int = 2, max_steps: int | None = None, split: str = "train", **kwargs: Any
    ) -> None:
        if split not in ("train", "held_out", "all"):
            raise ValueError("split must be train, held_out or all")
        room = (whole_number("size", size, 4) - 2) ** 2 - 1
        if whole_number("objects", objects, 1) > room:
            raise ValueError(f"size={size} has room for {room} objects")
        if max_steps is not None:
            whole_number("max_steps", max_steps, 1)
        super().__init__(size=size, numObjs=objects, max_steps=max_steps, **kwargs)
        self.split = split
        self.action_space = spaces.Discrete(4)  # MiniGrid's first four: left, right, forward, pickup
        missions = MissionSpace(mission_for, [COLOR_NAMES, self.obj_types])
        cast(spaces.Dict, self.observation_space)["mission"] = missions
        # The encoded grid, inside enough wall that every view is a slice of it.
        self._margin = self.agent_view_size - 1
        side = size + 2 * self._margin
        self._codes = np.full((side, side, 3), Wall().encode(), np.uint8)

    def step(self, action: Any) -> Outcome:
        obs, reward, terminated, truncated, info = super().step(action)
        info["is_success"] = False
        if self.carrying:
            picked = (self.carrying.color, self.carrying.type)
            if picked == (self.targetColor, self.targetType):
                info["is_success"] = True
            else:
                info["hindsight_mission"] = mission_for(*picked)
        return obs, float(reward), terminated, truncated, info

    def gen_obs(self) -> dict[str, Any]:
        """MiniGrid's own observation, without its Python loops over the cells."""
        if self.carrying:
            self._encode_grid()
        left, top, right, bottom = (int(edge) + self._margin for edge in self.get_view_exts())
        view = self._codes[left:right, top:bottom]
        for _ in range((self.agent_dir + 1) % 4):
            view = view[::-1].swapaxes(0, 1)
        image = view.copy()
        if self.carrying:
            image[self.agent_view_size // 2, -1] = self.carrying.encode()
        return {"image": image, "direction": self.agent_dir, "mission": self.mission}

    def _gen_grid(self, width: int, height: int) -> None:
        while True:
            self.agent_pos = (-1, -1)
            super()._gen_grid(width, height)
            self._repaint()
            if self._target_is_reachable():
                break
        self.mission = mission_for(self.targetColor, self.targetType)
        self._encode_grid()

    def _repaint(self) -> None:
        """The target gets no twin, so that a pickup by chance seldom pays.

        Held-out objects stay out of training: as distractors, they would teach that they are never wanted.
        """
        things = [cell for cell in self.grid.grid if cell and cell.can_pickup()]
        target = self._rand_elem(things)
        barred = set(HELD_OUT) if self.split == "train" else set()
        if self.split == "held_out":
            target.color = next(colour for colour, kind in HELD_OUT if kind == target.type)
        for thing in [target, *(thing for thing in things if thing is not target)]:
            while (thing.color, thing.type) in barred:
                thing.color = self._rand_elem(COLOR_NAMES)
            barred.add((target.color, target.type))
        self.targetColor, self.targetType = target.color, target.type

    def _target_is_reachable(self) -> bool:
        """In a crowded room, other objects may wall it in."""
        reached = [tuple(self.agent_pos)]
        for x, y in reached:
            for place in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
                cell = self.grid.get(*place)
                if cell is None and place not in reached:
                    reached.append(place)
                elif cell and (cell.color, cell.type) == (self.targetColor, self.targetType):
                    return True
        return False

    def _encode_grid(self) -> None:
        inside = slice(self._margin, self._margin + self.size)
        rows = np.array([cell.encode() if cell else _EMPTY for cell in self.grid.grid], np.uint8)
        self._codes[inside, inside] = rows.reshape(self.size, self.size, 3).swapaxes(0, 1)
