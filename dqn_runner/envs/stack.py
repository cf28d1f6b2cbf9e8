"""Each env's newest frames, as the policy sees them."""

from dqn_runner.envs.spec import Frame, Spec


class FrameStack:
    def __init__(self, spec: Spec, num_envs: int) -> None:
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
