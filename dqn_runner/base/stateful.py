"""Exact resume for a small class of the user's, with no code of its own."""

from typing import Any

from dqn_runner.envs.attributes import leaves


class Stateful:
    """By default, the state is all the numbers, arrays and containers that the object holds, however deep."""

    def state_dict(self) -> Any:
        return {path: leaf.data for path, leaf in leaves(self, longest=None).items()}

    def load_state_dict(self, state: Any) -> None:
        for name in state.keys() - vars(self).keys():  # first set after the constructor
            if "." not in name:
                setattr(self, name, None)
        for path, leaf in leaves(self, longest=None).items():
            if path in state:
                leaf.restore(state[path])
