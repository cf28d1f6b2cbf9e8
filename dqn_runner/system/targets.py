"""Users' own classes and modules, named in the config."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from dqn_runner.errors import InputError


def allow_local_imports() -> None:
    """Let modules in the current folder be imported, as they are for `python -m`, but behind installed ones."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def locate(target: str, key: str) -> Any:
    """The class or function at the dotted path `target`, which the config gave under `key`."""
    allow_local_imports()
    try:
        found = pkgutil.resolve_name(target)
    except Exception as error:
        raise InputError(
            f"{key}={target} cannot be imported ({type(error).__name__}: {error}). "
            "Install its package, or run from the folder that holds its module."
        ) from error
    if not callable(found):
        raise InputError(f"{key}={target} is not a class or a function. Give its full path, as in my_module.MyClass.")
    return found


def cannot_build(key: str, target: str, error: Exception, arguments: str) -> InputError:
    return InputError(
        f"{key}={target} cannot be built ({type(error).__name__}: {error}). "
        f"It is called with {arguments}; see docs/extending.md."
    )


def class_name(instance: object) -> str:
    """As a `_target_` would name its class."""
    return f"{type(instance).__module__}.{type(instance).__qualname__}"


def is_users(part: object) -> bool:
    return not class_name(part).startswith(("dqn_runner.", "torch."))
