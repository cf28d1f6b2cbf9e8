"""The part of a run's config that makes it one setting rather than another."""

from collections.abc import Iterator
from typing import Any

from dqn_runner.analysis.text import as_typed
from dqn_runner.config.schema import BUFFER_OPTIONS
from dqn_runner.errors import printable

GROUPS = ("preset", "agent", "buffer", "network", "optimizer", "exploration", "distributed", "env")
"""Config groups, with those that bring others along first."""

_NO_EFFECT = {
    "format_version",
    "name",
    "tags",
    "own_keys",
    "tracker",
    "env.given",
    "seed",
    "run_dir",
    "resume",
    "objective",
    "env.id",  # the task, with the next two
    "env.kwargs",
    "env.reset_options",
    "env.log_info",
    "env.episodic",
    "env.check_bounds",
    "distributed.address",
}
_SPEED_ONLY = {
    *("device", "threads", "compile", "deterministic"),
    *("log_every", "checkpoint", "env.parallel", "eval.video", "buffer.device"),
}
_READ_ONLY_BY = {
    "buffer.priority": {"prioritized"},
    "buffer.hindsight": {"her", "learned_her"},
    "buffer.describer": {"learned_her"},
    "buffer.sequence": {"recurrent"},
}
# What a config from before these keys means by leaving them out:
_ADDED = {
    **dict.fromkeys(("callbacks", "env.train_wrappers", "env.keep_info"), "[]"),
    **{f"{section}._target_": "null" for section in ("optimizer", "exploration", "buffer.sampler")},
    **dict.fromkeys(
        ("env.legacy", "env.vectorized", "network.normalize", "network.scale_values", "buffer.cut"), "false"
    ),
    **{"network.text": "gru", "exploration.fraction": "null", "exploration.finite_steps": "null"},
    **{
        "env.actions": "null",
        "env.action_bins": "0",
        "env.read_as": "auto",
        "buffer.device": "auto",
        "overlap": "auto",
        "agent.target_clock": "steps",
        "env.float64": "true",
    },
}
_CHOICE_KEYS = {f"{group}.name": group for group in GROUPS}


def setting_values(config: dict[str, Any], *, timing: bool) -> dict[str, str]:
    """The keys that can change a result, and the group choices, each with its value as one would type it.

    With `timing`, the result in question is a speed, so the keys that only change speed count too.
    """
    buffer = config.get("buffer")
    options = [option for option in BUFFER_OPTIONS if isinstance(buffer, dict) and buffer.get(option)]
    own = config.get("own_keys")
    ignored = (
        _NO_EFFECT
        | {*map(str, own if isinstance(own, list) else ())}
        | {f"buffer.{option}" for option in BUFFER_OPTIONS}
    )
    ignored |= {section for section, readers in _READ_ONLY_BY.items() if readers.isdisjoint(options)}
    if not timing:
        ignored |= _SPEED_ONLY
        if config.get("stop_at_return") is None:
            ignored.add("eval.every")
    values = {_CHOICE_KEYS.get(key, key): as_typed(value) for key, value in _leaves(config, "", ignored)}
    values = _ADDED | values
    values["buffer"] = as_typed(options) if len(options) > 1 else next(iter(options), "uniform")
    return values


def _leaves(section: dict[str, Any], prefix: str, ignored: set[str]) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if (key := printable(f"{prefix}{name}")) in ignored:
            continue
        if isinstance(value, dict):
            yield from _leaves(value, f"{key}.", ignored)
        else:
            yield key, value
