"""Whether a policy can play in an env."""

from dqn_runner.envs.spec import Field, Spec
from dqn_runner.errors import InputError


def check_fit(trained: Spec, given: Spec, env_id: str) -> None:
    """Bounds may differ, and a mask may come or go: the network's shape depends on neither."""
    for describe in (_actions, _observations):
        if describe(trained) != describe(given):
            raise InputError(
                f"The policy was trained with {describe(trained)}, but {env_id} now has {describe(given)}. "
                "Leave out the override that changes the env's spaces, or train on this env."
            )


def _actions(spec: Spec) -> str:
    if spec.action_table:
        return f"a table of {spec.num_actions} actions"
    ranges = (f"{start}..{start + size - 1}" for start, size in zip(spec.action_starts, spec.action_sizes, strict=True))
    return f"actions {' x '.join(ranges)}"


def _observations(spec: Spec) -> str:
    def describe(field: Field) -> str:
        notes = [
            f"{field.name} {field.shape} {field.dtype.replace('float64', 'float32')}",
            f" of {list(field.sizes)} categories" if field.sizes else "",
            f" from {field.starts[0]}" if field.kind == "codes" and field.starts else "",
            f" scaled by {field.scale:g}" if field.scale != 1 else "",
            f" stacked {field.stack} deep" if field.stack != 1 else "",
        ]
        return "".join(notes)

    return f"observations [{', '.join(map(describe, spec.inputs))}]"
