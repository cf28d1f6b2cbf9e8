"""The names of a trace's arrays. docs/traces.md describes them."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

FORMAT_VERSION = 1

OBSERVATIONS, MASKS = "observations", "action_masks"

NEXT = "next_"  # before the name of either: what each step led to
SYNONYMS = {"terminals": "terminations", "timeouts": "truncations"}  # D4RL's

STEP_INFO: dict[str, Any] = {"is_success": False, "life_lost": False, "hindsight_mission": ""}
"""What a replay reads from a step's `info`, with the value that stands for its absence."""


def leaves(space: spaces.Space, value: Any, name: str = OBSERVATIONS) -> Iterator[tuple[str, spaces.Space, Any]]:
    """Each part of an observation, or of a batch of them, with the name of its array and its space."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from leaves(child, value[key], f"{name}/{key}")
    else:
        yield name, space, value
