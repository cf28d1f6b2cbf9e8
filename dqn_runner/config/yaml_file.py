"""Reading one YAML file, however an editor saved it."""

import codecs
import re
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn_runner.config import limits
from dqn_runner.errors import InputError

_HEADER = re.compile(r"^\s*#\s*@package\b(.*)$", re.MULTILINE)


def read_yaml(path: Path) -> tuple[dict[Any, Any], str | None]:
    """The file's mapping, unresolved, and the package that its `# @package` line names, wherever that line is."""
    text = _read_text(path)
    try:
        limits.check_yaml(text)
        is_mapping = isinstance(yaml.compose(text, limits.SAFE_LOADER), yaml.MappingNode | None)
        content = OmegaConf.create(text) if is_mapping else None
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_message(path, text, error)) from error
    except limits.TooLarge as error:
        raise InputError(f"{path} is past a limit: {error}. Keep large data in a file that your env reads.") from error
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        raise InputError(
            f"{path} cannot be read ({str(error).splitlines()[0]}). Correct it and save it as UTF-8."
        ) from error
    if not isinstance(content, DictConfig):
        raise InputError(f"{path} must hold 'key: value' lines, with a space after each colon.")
    data = OmegaConf.to_container(content)
    assert isinstance(data, dict)
    return data, _package(path, text)


def _read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error
    return re.sub(r"\r\n?", "\n", text)


def _package(path: Path, text: str) -> str | None:
    header = _HEADER.search(text)
    if header is None:
        return None
    words = header[1].partition("#")[0].split()
    if len(words) != 1:
        raise InputError(f"{path}: '{header[0].strip()}' must name one package, as in '# @package _global_'.")
    return words[0]


def _syntax_message(path: Path, text: str, error: yaml.MarkedYAMLError) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    if "\t" in "".join(text.split("\n")[line : line + 1]):
        return f"{path}, line {line + 1}: YAML does not allow a tab here. Use spaces."
    return f"{path}, line {line + 1}: not valid YAML ({error.problem}). Check the indentation, colons and quotes."
