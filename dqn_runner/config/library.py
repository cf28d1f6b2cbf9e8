"""Hydra's composition of the chosen options, and one clear message when it fails."""

import copy
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn_runner.config import source
from dqn_runner.config.files import Files
from dqn_runner.config.keys import COMBINING, GROUPS, OUR_GROUPS, flatten, schema_keys, within
from dqn_runner.config.overrides import Override, is_hydras, spelled
from dqn_runner.errors import InputError, did_you_mean

_FEW = 4  # selections, up to which composing each whole is the quicker way
_PER_COMMAND = re.compile(r"\$\{(?:now:([^${}]*)|token:)\}")


@dataclass(frozen=True)
class Selection:
    """The chosen files, merged but not resolved, with Hydra's own keys under `hydra`."""

    data: dict[str, Any]
    origins: dict[str, Path]
    """The user's file that set each key, for error messages."""
    arguments: list[str]
    """The overrides that made it, as Hydra takes them."""


_BUILT_IN_SELECTIONS: dict[tuple[str, ...], Selection] = {}


class Library:
    """Composing takes Hydra a tenth of a second, so it is asked once for each set of choices, and not for each job."""

    def __init__(self, config_dirs: Sequence[str | os.PathLike[str]] = (), config_name: str | None = None) -> None:
        self.files = Files(config_dirs, config_name)
        self._selections = {} if config_dirs or self.files.primary else _BUILT_IN_SELECTIONS
        self._now, self._token = datetime.now(), secrets.token_hex(2)
        self._options: dict[str, list[str]] = {}
        self.searchpath: list[str] = []  # a typed `hydra.searchpath`

    def options(self, group: str) -> list[str]:
        """Other people's plugins and `hydra.searchpath` may add some, so Hydra is asked unless none can have."""
        if group not in self._options:
            self._options[group] = self.files.options(group)
            if group.startswith("hydra/") or self.files.primary or self.searchpath:
                with self._loader() as loader:
                    name = source.primary_name(self.files)
                    self._options[group] = loader.get_group_options(group, config_name=name, overrides=self.searchpath)
        return self._options[group]

    def is_choice(self, override: Override) -> bool:
        """Whether `override` picks an option of a group, as opposed to setting a key."""
        group = override.key.partition("@")[0]
        if isinstance(override.value, dict) or "." in group or (group in schema_keys() and group not in GROUPS):
            return False
        return "/" in group or group in GROUPS or bool(self.options(group))

    def select(self, overrides: Sequence[Override]) -> Selection:
        """From the choices among `overrides` and the `hydra.*` keys."""
        self.searchpath = [
            each.text.lstrip("+") for each in overrides if each.key == "hydra.searchpath"
        ] or self.searchpath
        choices = [override for override in overrides if self.is_choice(override)]
        texts = [self._checked(choice, choices) for choice in choices]
        texts += [_hydra_key(each) for each in overrides if is_hydras(each.key) and each not in choices]
        found = self._selection(texts)
        data = self.stamped(found.data)
        data["hydra"]["runtime"]["cwd"] = str(Path.cwd())
        return Selection(data, found.origins, list(found.arguments))

    def _selection(self, texts: list[str]) -> Selection:
        """A built-in option fills its own section alone, so a large sweep needs each composed once, not each mix."""
        if (key := tuple(texts)) not in self._selections:
            apart = {group: text for text in texts if (group := text.partition("=")[0]) in GROUPS and group != "preset"}
            built_in = self._selections is _BUILT_IN_SELECTIONS and not self.searchpath
            if not (built_in and len(apart) > 1 and len(self._selections) > _FEW):
                self._selections[key] = self._compose(texts)
            else:
                rest = [text for text in texts if text not in apart.values()]
                data = copy.deepcopy(self._selection(rest).data)
                chosen = data["hydra"]["runtime"]["choices"]
                for group, text in apart.items():
                    one = self._selection([*rest, text]).data
                    data[group] = one[group]
                    chosen[group] = one["hydra"]["runtime"]["choices"].get(group)
                data["hydra"]["runtime"]["choices"] = {  # Hydra leaves out a list of options
                    group: name for group, name in chosen.items() if name is not None or group not in apart
                }
                self._selections[key] = Selection(data, {}, texts)
        return self._selections[key]

    def stamped(self, value: Any) -> Any:
        """A copy in which all of a command's jobs have one time, and `${hydra:…}` needs no running Hydra."""
        if isinstance(value, dict):
            return {key: self.stamped(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.stamped(item) for item in value]
        if not (isinstance(value, str) and "${" in value):
            return value
        value = _PER_COMMAND.sub(lambda found: self._token if found[1] is None else self._now.strftime(found[1]), value)
        return re.sub(r"\$\{hydra:\s*", "${hydra.", value)

    @contextmanager
    def _loader(self) -> Iterator[ConfigLoader]:
        with source.offered(self.files), hydra.initialize(version_base="1.3", job_name="run"), explaining(self):
            yield GlobalHydra.instance().config_loader()

    def _checked(self, choice: Override, choices: Sequence[Override]) -> str:
        """`choice` as Hydra should see it."""
        group, names = choice.key.partition("@")[0], option_names(choice)
        ours = group in OUR_GROUPS
        if not (ours or group == "hydra/callbacks" or self.options(group)):
            raise InputError(f"{choice.text}: there is no group {group}.{did_you_mean(group, OUR_GROUPS)}")
        if choice.removes and ours:
            raise InputError(f"{choice.text}: it cannot be removed. Choose one of {', '.join(self.options(group))}.")
        if choice.removes or (choice.value is None and not ours):
            return f"~{choice.key}"
        if len(names) != 1 and ours and group not in COMBINING:
            raise InputError(f"{choice.text}: {group} takes one option. To compare several, use -m {group}=a,b.")
        if rivals := [other for other in choices if other.key == choice.key and option_names(other) != names]:
            both = ",".join(dict.fromkeys([*names, *option_names(rivals[0])]))
            fix = (
                f"Combine them as '{group}=[{both}]'"
                if group in COMBINING
                else f"Keep one, or sweep: -m {group}={both}"
            )
            raise InputError(f"{choice.text} and {rivals[0].text} both choose the {group}. {fix}.")
        listed = ",".join(name if re.fullmatch(r"[a-z][\w./-]*", name, re.I) else f"'{name}'" for name in names)
        return f"{choice.key}={listed if len(names) == 1 else f'[{listed}]'}"

    def no_such_option(self, group: str, name: str) -> str:
        options = self.options(group)
        hint = did_you_mean(name.lower(), options)
        if group == "env":
            hint += f" For a Gymnasium id, use env=gym env.id={name}."
        return f"{group} has no option '{name}'.{hint} The options are {', '.join(options)}."

    def _compose(self, texts: list[str]) -> Selection:
        name, origins = source.primary_name(self.files), {}
        with self._loader() as loader:
            texts = self._with_plus_signs(loader, name, texts)
            data: Any = OmegaConf.to_container(hydra.compose(name, texts, return_hydra_config=True), enum_to_str=True)
            own_files = self.files.config_dirs or self.files.primary
            for default in loader.compute_defaults_list(name, texts, RunMode.RUN).defaults if own_files else ():
                content, _, path = source.read(self.files, str(default.config_path))
                if path and not any(path.is_relative_to(folder) for folder in self.files.folders[-2:]):
                    origins.update(
                        dict.fromkeys(flatten(content, f"{default.package}." if default.package else ""), path)
                    )
        for variable in data["hydra"]["job"]["env_copy"]:  # jobs inherit it, and it may be a secret
            del data["hydra"]["job"]["env_set"][variable]
        return Selection(data, origins, texts)

    def _with_plus_signs(self, loader: ConfigLoader, name: str, texts: list[str]) -> list[str]:
        """Hydra wants a "+" before a group that no defaults list names, and none before one that is named."""
        groups = [text.partition("=")[0] for text in texts if not text.startswith(("~", "+", "hydra."))]
        own = [group for group in groups if group not in OUR_GROUPS]
        for _ in own:  # each one that is added may name more
            settled = [text for text in texts if text.partition("=")[0] not in own and not text.startswith("~")]
            try:
                named = loader.compute_defaults_list(name, settled, RunMode.MULTIRUN).overrides.known_choices
            except ConfigCompositionException:
                break
            if not (new := next((group for group in own if group not in named), None)):
                break
            own = [group for group in own if group != new]
            texts = [f"+{text}" if text.partition("=")[0] == new else text for text in texts]
        return texts


def option_names(choice: Override) -> list[str]:
    values = choice.value if isinstance(choice.value, list) else [choice.value]
    return list(dict.fromkeys("none" if value is None else str(value) for value in values))


def _hydra_key(override: Override) -> str:
    """Hydra refuses a key that it lacks. Below these, any may be added, and launchers and sweepers check their own."""
    open_ended = ("hydra.launcher", "hydra.sweeper", "hydra.job.env_set", "hydra.callbacks")
    return spelled(override, "++" if within(override.key, *open_ended) else override.prefix and "++")


@contextmanager
def explaining(library: Library) -> Iterator[None]:
    """Hydra's refusals as ours."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if group and library.options(group):
            raise InputError(library.no_such_option(group, name)) from error
        raise InputError(f"A defaults list names {error.missing_cfg_file!r}, which has no file. Add it.") from error
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        cause = f" {str(error.__cause__).splitlines()[0]}" if str(error.__cause__ or "") else ""
        raise InputError(" ".join(f"Hydra refuses the config: {error}{cause}".split())) from error
    except RecursionError as error:
        raise InputError(
            "A defaults list includes its own file. To extend a built-in option, give your file another name."
        ) from error
