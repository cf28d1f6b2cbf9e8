"""`${tuned:DEFAULT}`: a value that a preset or an env may tune, and that whatever the user typed replaces.

Presets and envs keep their values under their own `tuned` key, laid out like the config, so they never overwrite a
group that the user chose. `tuned.when.OPTION` holds values that apply only beside that option (`c51`, `her`,
`rainbow`, ...). `${tuned:DEFAULT,KEY}` looks under KEY in place of its own key: a learning rate tuned as `adam.lr`
does not reach SGD.
"""

from collections.abc import Iterator
from typing import Any

from omegaconf import DictConfig, Node, OmegaConf

from dqn_runner.config.schema import BUFFER_OPTIONS

TUNERS = ("preset", "env", "agent")
"""The groups whose files may have a `tuned` key."""

BASE = "_base_"
"""In the `agent` section of a user's own agent: the built-in option whose `when` entries apply to it too."""

_ABSENT = object()


def register() -> None:
    OmegaConf.register_new_resolver("tuned", _tuned, replace=True)


def _tuned(default: Any, key: str | None = None, *, _node_: Node, _root_: DictConfig) -> Any:
    path = (key or _node_._get_full_key(None)).split(".")
    for layer in _layers(_root_):
        value: Any = layer
        for part in path:
            value = value[part] if isinstance(value, DictConfig) and part in value else _ABSENT
        if value is not _ABSENT:
            return value
    return default


def _layers(root: DictConfig) -> Iterator[DictConfig | None]:
    """The tunings in force, strongest first. An agent's own tuning beats what an env tuned for plain DQN."""
    preset, env, agent = (root[group].get("tuned") for group in TUNERS)
    yield from _conditional(preset, root)
    yield preset
    yield from _conditional(env, root)
    yield agent
    yield env


def _conditional(tuning: DictConfig | None, root: DictConfig) -> Iterator[DictConfig]:
    """The `when` entries whose option is chosen; later ones beat earlier ones."""
    if isinstance(tuning, DictConfig) and isinstance(when := tuning.get("when"), DictConfig):
        chosen = {root[group].get("name") for group in ("preset", "agent", "network", "optimizer", "exploration")}
        chosen.add(root.agent.get(BASE))
        chosen.update(option for option in BUFFER_OPTIONS if root.buffer.get(option))
        yield from (when[option] for option in reversed(list(when)) if option in chosen)
