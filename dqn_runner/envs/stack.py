"""Each env's newest frames, as the policy sees them."""

from dqn_runner.envs.spec import Frame, Spec
from dqn_runner.errors import InputError
from dqn_runner.system.resources import available_bytes


class FrameStack:
    def __init__(self, spec: Spec, num_envs: int) -> None:
        size = num_envs * sum(field.stack * field.nbytes for field in spec.fields)
        if size > 1e8 and size > available_bytes() / 2:
            raise InputError(f"The envs' observations take {size / 1e9:,.1f} GB. Lower num_envs or env.frame_stack.")
        self.obs = spec.blank(num_envs)
        # Views are made once, as making one costs more than copying a small frame.
        rows = [{name: batch[i] for name, batch in self.obs.items()} for i in range(num_envs)]
        self._newest = [[(name, stack[-1]) for name, stack in row.items()] for row in rows]
        self._shifts = [
            [(stack[k], stack[k + 1]) for stack in row.values() for k in range(len(stack) - 1)] for row in rows
        ]

    def reset(self, i: int, frame: Frame) -> None:
        """Start env i's episode: its first frame fills the whole stack."""
        for name, batch in self.obs.items():
            batch[i] = frame[name]

    def push(self, i: int, frame: Frame) -> None:
        for older, newer in self._shifts[i]:
            older[...] = newer
        for name, newest in self._newest[i]:
            newest[...] = frame[name]
