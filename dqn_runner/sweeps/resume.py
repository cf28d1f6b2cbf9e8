"""What may be typed beside `resume=SWEEP`, and how it changes the manifest."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dqn_runner.config.compose import apply
from dqn_runner.config.effects import needed_option
from dqn_runner.config.keys import flatten, within
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import is_hydras, is_sweep_setting, parse, split
from dqn_runner.config.secrets import Secret, revealed
from dqn_runner.config.validation import validate
from dqn_runner.envs.family import is_atari
from dqn_runner.errors import InputError
from dqn_runner.run.configure import check, resumed_config
from dqn_runner.storage.manifest import Manifest
from dqn_runner.sweeps import settings
from dqn_runner.sweeps.axes import read_axis, unwrapped


def amend_sweep(manifest: Manifest, texts: Sequence[str], folder: Path) -> None:
    """Apply what was typed beside `resume=SWEEP`: to the launcher, to the number of trials, and to every job."""
    texts = [unwrapped(text) for text in texts]
    _amend_settings(manifest, [text for text in texts if is_sweep_setting(split(text)[1])])
    library = Library()
    latest = {split(text)[1]: text for text in manifest.overrides}
    changes = []
    for text in {split(text)[1]: text for text in texts}.values():
        _, key, value = split(text)
        if (
            key in ("run_dir", "hydra.sweep.dir")
            and "${" not in value
            and Path(value.strip("'\"")).expanduser().resolve() != folder.resolve()
        ):
            raise InputError(
                f"{text} is not the sweep being resumed, {folder}. Leave it out, or copy the folder first."
            )
        if key in ("resume", "run_dir", "hydra.mode") or text in (latest.get(key), *manifest.settings):
            continue
        if key == "hydra.sweep.subdir" or (is_hydras(key) and not is_sweep_setting(key)):
            raise InputError(f"{text} cannot change on resume: the jobs keep the Hydra settings that they began with.")
        if is_sweep_setting(key):
            continue
        swept = key in latest and not any(latest[key] in job.overrides for job in manifest.jobs)
        if swept or read_axis(text, library).varies:
            raise InputError(
                f"{text}: the values that a sweep covers cannot change on resume. Start a new sweep for them."
            )
        changes.append(text)

    overrides = parse(changes)
    unused = set(changes)
    for job in manifest.jobs:
        if job.config is not None and changes:
            saved = validate(job.config)
            own = [override for override in overrides if not needed_option(saved, override.key, is_atari)]
            config = resumed_config(saved, own, job.overrides, folder / job.folder)
            check(config.model_copy(update={"resume": str(folder / job.folder)}))
            job.config = config.to_dict()
            job.overrides = _replaced(job.overrides, [override.text for override in own])
            unused -= {override.text for override in own}
    if unused and manifest.jobs:
        raise InputError(f"{min(unused)} belongs to an option that no job of this sweep chose. Leave it out.")
    manifest.overrides = _replaced(manifest.overrides, changes)


def _amend_settings(manifest: Manifest, texts: Sequence[str]) -> None:
    read_again = (text for text in manifest.settings if split(text)[1] == "hydra.sweeper.storage" and "oc.env" in text)
    overrides = parse([*read_again, *texts])
    hydra: dict[str, Any] = {
        "launcher": dict(manifest.launcher),
        "sweeper": settings.read_sweeper(manifest.sweeper).model_dump(),
    }
    for override in overrides:
        if "/" in override.key:
            if override.key == "hydra/launcher" and override.value not in settings.LAUNCHER_NAMES:
                raise InputError(f"{override.text}: a resume takes one of {', '.join(settings.LAUNCHER_NAMES)}.")
            if override.key == "hydra/launcher" and override.value != manifest.launcher["name"]:
                hydra["launcher"] = {}
            apply({"hydra": hydra}, parse([f"{override.key.replace('/', '.')}.name={override.value}"])[0])
    for override in overrides:
        if "/" not in override.key:
            apply({"hydra": hydra}, override)

    sweeper = settings.read_sweeper(hydra["sweeper"] | _storage(hydra["sweeper"], manifest.sweeper))
    before = flatten(settings.read_sweeper(manifest.sweeper).model_dump())
    changed = [
        key for key, value in flatten(sweeper.model_dump(exclude={"params"})).items() if before.get(key) != value
    ]
    changed += [f"params.{key}" for key, value in sweeper.params.items() if f"{key}={value}" not in manifest.overrides]
    for key in changed:
        if not within(key, "n_trials", "n_jobs", "max_batch_size", "storage", "study_name"):
            raise InputError(f"hydra.sweeper.{key} cannot change on resume. Leave it out, or start a new sweep.")
    manifest.sweeper = sweeper.model_dump(exclude={"params"})
    manifest.launcher = settings.read_launcher(hydra["launcher"]).model_dump(exclude_none=True)


def _storage(typed: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    """An address that reads the environment. Without that variable, the one that was saved stands."""
    if "oc.env" not in (address := typed.get("storage") or ""):
        return {}
    try:
        return {"storage": revealed(Secret(address))}
    except InputError:
        return {"storage": saved.get("storage")}


def _replaced(texts: Sequence[str], changes: Sequence[str]) -> list[str]:
    keys = {split(change)[1] for change in changes}
    return [*(text for text in texts if split(text)[1] not in keys), *changes]
