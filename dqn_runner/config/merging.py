"""Laying one config over another."""

from typing import Any


def merge_into(base: dict[Any, Any], update: dict[Any, Any]) -> None:
    """Merge as OmegaConf does: mappings combine, anything else replaces, and `???` replaces nothing."""
    for key, value in update.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merge_into(base[key], value)
        elif value != "???" or key not in base:
            base[key] = value
