"""Each env's newest frames, as the policy sees them."""

from collections.abc import Sequence

from dqn_runner.envs.spec import Frame, Spec, Step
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
        alone = len(spec.fields) == 1 and spec.fields[0].stack == 1
        self._only = (spec.fields[0].name, [newest[0][1] for newest in self._newest]) if alone else None

    def reset(self, i: int, frame: Frame) -> None:
        """Start env i's episode: its first frame fills the whole stack."""
        for name, batch in self.obs.items():
            batch[i] = frame[name]

    def push(self, i: int, frame: Frame) -> None:
        for older, newer in self._shifts[i]:
            older[...] = newer
        for name, newest in self._newest[i]:
            newest[...] = frame[name]

    def follow(self, steps: Sequence[Step]) -> None:
        """One step of every env."""
        if self._only:  # most envs
            name, rows = self._only
            for i, step in enumerate(steps):
                rows[i][...] = (step.first or step.frame)[name]
            return
        for i, step in enumerate(steps):
            if step.first is None:
                self.push(i, step.frame)
            else:
                self.reset(i, step.first)
