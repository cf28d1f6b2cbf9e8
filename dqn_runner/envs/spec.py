"""What every env looks like to the replay, the networks and the agents."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

Frame = dict[str, np.ndarray]
"""One observation: an array of `Field.shape` for each field."""

Observations = dict[str, np.ndarray]
"""A batch of what the policy sees: an array of `(batch, Field.stack, *Field.shape)` for each field, oldest first."""

# Field names with a meaning of their own. All but ACHIEVED_GOAL are never stacked.
ACHIEVED_GOAL = "achieved_goal"
DESIRED_GOAL = "desired_goal"
MISSION = "mission"
ACTION_MASK = "action_mask"

# Keys of the info of a two-player game's step.
TURN_PASSED, FIRST_MOVERS_SCORE = "turn_passed", "first_movers_score"


@dataclass(frozen=True)
class Field:
    """One leaf of an observation space.

    | kind        | shape     | holds                                                                  |
    |-------------|-----------|------------------------------------------------------------------------|
    | vector      | (n,)      | numbers in their own dtype; `low` and `high` bound each, where finite   |
    | image       | (c, h, w) | numbers in their own dtype                                             |
    | codes       | (c, h, w) | a grid of categories, `sizes[c]` of them in channel c                  |
    | categorical | (n,)      | integers from 0, `sizes[i]` of them in place i                         |
    | text        | (words,)  | int32: a positive hash for each word, then zeros                       |
    | mask        | (actions,)| bool: the actions that may be taken. It is no input to the network.    |
    """

    name: str
    kind: Literal["vector", "image", "codes", "categorical", "text", "mask"]
    shape: tuple[int, ...]
    dtype: str
    stack: int = 1
    scale: float = 1.0  # the network divides vectors and images by this: 255 for pixels
    sizes: tuple[int, ...] = ()
    low: tuple[float | None, ...] = ()
    high: tuple[float | None, ...] = ()
    # How to get it from the env's own observation:
    path: tuple[str | int, ...] = ()  # the keys and indices that lead to it
    source_shape: tuple[int, ...] = ()
    channels_last: bool = False
    starts: tuple[int, ...] = ()  # the first value of each category; of a mask, each action's place in the env's own
    frames: int = 0  # the env's own stack: its first axis holds this many images, which become more channels
    source_dtype: str = ""  # version 1 did not keep it
    axes: tuple[int, ...] = ()  # of a mask, if the env's actions have several: the number of choices on each
    layout: str = ""  # of such a mask, if it was typed: axes or combinations
    padded: bool = False  # convolutions pad it, so that their strides reach its last rows and columns

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Spec:
    """An env's observations and actions. It is plain data, so a saved policy loads without its env."""

    fields: tuple[Field, ...]
    action_sizes: tuple[int, ...]  # one entry for Discrete, the flattened `nvec` for MultiDiscrete
    action_starts: tuple[int, ...] = (0,)
    action_shape: tuple[int, ...] = ()  # () for Discrete
    action_table: str = ""  # in place of those, the actions one by one, as `envs.actions` writes them
    kept_info: tuple[str, ...] = ()  # the keys of `info` that are stored with each step
    # Of a policy that was trained on logs:
    columns: str = ""  # how it reads a table's row, as `envs.rows` writes it
    held_below: int = 0  # it was not trained on episodes with a lower key
    trained_on: tuple[int, ...] = ()  # the fingerprints of some that it was

    @property
    def num_actions(self) -> int:
        return prod(self.action_sizes)

    @property
    def inputs(self) -> tuple[Field, ...]:
        """The fields that the network reads."""
        return tuple(field for field in self.fields if field.kind != "mask")

    @property
    def is_finite(self) -> bool:
        """Whether every input is made of categories or words, with no quantity among them."""
        return all(field.kind in ("categorical", "codes", "text") for field in self.inputs)

    @property
    def has_goals(self) -> bool:
        return self.field(ACHIEVED_GOAL) is not None and self.field(DESIRED_GOAL) is not None

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    def blank(self, batch: int) -> Observations:
        return {field.name: np.zeros((batch, field.stack, *field.shape), field.dtype) for field in self.fields}

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Spec":
        def frozen(values: Mapping[str, Any]) -> dict[str, Any]:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}

        return cls(**{**frozen(data), "fields": tuple(Field(**frozen(field)) for field in data["fields"])})


class Episode(NamedTuple):
    """A finished episode, as it is reported."""

    score: float  # the sum of the task's rewards: unclipped, without learning aids, and over all lives
    length: int
    truncated: bool  # it was cut off, and did not reach a true end
    info: dict[str, float]  # `is_success` and the keys of `env.log_info`, from its last step
    raw_score: float | None = (
        None  # the env's own sum, once `env.wrappers` have been seen to change it; NaN in mid-game
    )
    mission: str | None = None  # another one that it fulfilled, if the env names one
    goes_on: bool = False  # a learning aid ended it, as at a lost life, and the task's own episode has not ended


def success_of(info: Mapping[str, Any]) -> Any:
    """What a step's info says under either of the usual names, or None."""
    if "success" in info and info.get("is_success") is None:
        return info["success"] if isinstance(info["success"], int | float | np.number | np.bool_) else None
    return info.get("is_success")
