"""Building a user's explorer, sampler or optimizer from the section that names it."""

import inspect
from typing import Any

from dqn_runner.config.schema import Pluggable
from dqn_runner.config.secrets import revealed
from dqn_runner.errors import BadKey, InputError, did_you_mean
from dqn_runner.system.targets import cannot_build, locate


def own_class(section: Pluggable, key: str, base: type) -> type:
    kind = locate(str(section.target), f"{key}._target_")
    if not (isinstance(kind, type) and issubclass(kind, base)):
        home = "dqn_runner.extend" if base.__module__.startswith("dqn_runner.") else "torch.optim"
        raise InputError(f"{key}._target_={section.target} must subclass {home}.{base.__name__}.")
    return kind


def own_arguments(section: Pluggable, key: str, kind: type, **offered: Any) -> dict[str, Any]:
    """Each key that the constructor names. One that only a user can have added must be among them."""
    parameters = inspect.signature(kind).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for name in section.arguments.keys() - parameters.keys():
            hint = did_you_mean(name, parameters)
            raise BadKey(f"{key}.{name}", f"{section.target} has no argument '{name}'.{hint} Leave {key}.{name} out.")
    shared = offered | section.model_dump(exclude={"name", "target"}, exclude_unset=True)
    return revealed({name: value for name, value in shared.items() if name in parameters} | section.arguments)


def build_own(section: Pluggable, key: str, base: type, *first: Any, **offered: Any) -> Any:
    kind = own_class(section, key, base)
    arguments = own_arguments(section, key, kind, **offered)
    try:
        return kind(*first, **arguments)
    except Exception as error:
        given = f"{'the parameters and ' * bool(first)}the keys under {key} that it names"
        raise cannot_build(f"{key}._target_", str(section.target), error, given) from error
