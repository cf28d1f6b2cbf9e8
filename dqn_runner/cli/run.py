"""`dqn-run`: train, resume or sweep. Hydra runs it, once the config has been found sound."""

import argparse
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from omegaconf import OmegaConf

from dqn_runner import api
from dqn_runner.cli.application import known_early, run_as_job, run_hydra, task_in_a_sweep, tidy_on_refusal
from dqn_runner.cli.guard import guarded
from dqn_runner.config import limits
from dqn_runner.config.builtin import known_keys
from dqn_runner.config.compose import has_key, select
from dqn_runner.config.keys import nearest_key
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import Override, is_hydras, parse, spelled, split
from dqn_runner.errors import InputError, cautions_to, warn
from dqn_runner.run.configure import checked_against_saved, config_of, configure, resume_path, single_run, with_latest
from dqn_runner.storage.folder import RunFolder, find_run
from dqn_runner.storage.manifest import FILE, is_sweep
from dqn_runner.sweeps.hydra_job import with_absolute_paths
from dqn_runner.system.resources import require_posix


@guarded
def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_intermixed_args(argv)
    if args.version:
        print(f"dqn-run {importlib.metadata.version('dqn-runner')}")
        return 0
    _check_flags(args)
    library = Library([*filter(None, [args.config_path]), *args.config_dir], args.config_name)
    if args.shell_completion:
        return run_hydra(library, ["--shell-completion", *args.overrides])
    if args.help or args.hydra_help or args.info or args.cfg in ("hydra", "all"):
        arguments = select(library, parse(args.overrides)).arguments if args.overrides else []
        return run_hydra(library, [*arguments, *_showing_flags(args)])

    resuming = with_latest(parse(text for text in args.overrides if split(text)[1] == "resume"))
    args.overrides = [text for text in args.overrides if split(text)[1] != "resume"] + [each.text for each in resuming]
    resume = resume_path(resuming)
    if resume and library.files.primary:
        warn(f"A resume keeps the saved config, so only the hydra keys of {library.files.primary} are read.")
    if resume and is_sweep(resume) and not args.cfg:
        require_posix("A sweep", "resume each job's folder by itself")

        from dqn_runner.sweeps.start import resume_sweep

        with cautions_to(warn):
            return resume_sweep(resume, args.overrides)
    if args.cfg and (args.multirun or (resume and is_sweep(resume))):
        raise InputError(
            f"--cfg shows one run's config. Give one value for each key, with no -m; a sweep's are in its {FILE}."
        )
    if args.multirun and resume:
        raise InputError(f"resume={resume} is not a sweep's folder. Drop -m to resume a run, or sweep with init_from.")
    if args.cfg:
        return _show(library, parse(args.overrides), args.package)
    if args.multirun or (not resume and _mode(library, args.overrides) == "MULTIRUN"):
        return _sweep(library, args.overrides)
    return _train(library, parse(args.overrides), resume)


def _mode(library: Library, texts: Sequence[str]) -> str | None:
    """`hydra.mode`, which a file that one of the choices brings in may set."""
    if not (library.files.config_dirs or library.files.primary or any(is_hydras(split(text)[1]) for text in texts)):
        return None

    from dqn_runner.sweeps.axes import first_of

    return library.select(parse(first_of(text, library) for text in texts)).data["hydra"]["mode"]


def _show(library: Library, overrides: Sequence[Override], package: str | None) -> int:
    """Hydra would print `${tuned:…}` in place of most numbers."""
    config = configure(library, overrides)
    api.warn_of_typing(config, overrides)
    shown = config.to_dict()
    if package not in (None, "_global_"):
        if not has_key(shown, package):
            raise InputError(f"--package {package}: the config has no such key.{nearest_key(package, known_keys())}")
        shown = limits.at(shown, tuple(package.split(".")))
        print(f"# @package {package}\n" * isinstance(shown, dict), end="")
    print(OmegaConf.to_yaml(shown) if isinstance(shown, dict | list) else OmegaConf.to_yaml([shown])[2:], end="")
    return 0


def _train(library: Library, overrides: Sequence[Override], resume: Path | None) -> int:
    if resume:
        config = configure(library, overrides)
        selection = library.select([each for each in overrides if is_hydras(each.key)])
    else:
        selection = single_run(library, overrides, needs_folder=True)
        config = checked_against_saved(config_of(library, selection, overrides))
    folder = find_run(config.resume)[0] if config.resume else RunFolder(str(config.run_dir))
    if not config.resume:
        folder.check_unused()
    if selection.data["hydra"]["job"]["chdir"]:
        config = with_absolute_paths(config)
    importlib.import_module("dqn_runner.run.session")  # a Ctrl-C in these seconds should find no folder made
    with tidy_on_refusal(folder.path, selection):
        run_as_job(library, selection, config, folder.path, lambda: api.start(config, overrides).get(config.objective))
    return 0


def _sweep(library: Library, texts: Sequence[str]) -> int:
    require_posix("A sweep", "start each run by itself")

    from dqn_runner.sweeps import plan, plugins, settings

    first = plan.first_selection(library, texts)
    planned = plan.new_sweep(library, texts, first)
    if settings.is_ours(first.data["hydra"]["sweeper"]):  # it reads the plan, and Hydra saves its arguments
        first.arguments[:] = [text for text in first.arguments if split(text)[1] != "hydra.sweeper.storage"]
    arguments = [*first.arguments, _literal("hydra.sweep.dir", planned.folder), "hydra.mode=MULTIRUN", "--multirun"]
    with (
        cautions_to(warn),
        tidy_on_refusal(planned.folder, first),
        known_early(first.data),
        plugins.sweeping(planned) as sweep,
    ):
        run_hydra(library, arguments, task_in_a_sweep)
    return sweep.status


def _literal(key: str, path: Path) -> str:
    return spelled(Override(f"{key}={path}", "", key, str(path)), "")


def _check_flags(args: argparse.Namespace) -> None:
    if args.experimental_rerun:
        raise InputError("--experimental-rerun loads a pickle. Repeat a run with --config-name RUN/config.yaml.")
    if sum(map(bool, (args.run, args.multirun and not args.cfg, args.cfg, args.info, args.shell_completion))) > 1:
        raise InputError("Give only one of --run, --multirun, --cfg, --info and --shell-completion.")
    if (args.package and not args.cfg) or (args.resolve and not (args.cfg or args.help)):
        raise InputError("--package and --resolve change what --cfg prints. Add --cfg job, or leave them out.")


def _showing_flags(args: argparse.Namespace) -> list[str]:
    flags = ["--help"] * args.help + ["--hydra-help"] * args.hydra_help + ["--resolve"] * args.resolve
    return flags + [f"--{flag}={value}" for flag in ("cfg", "package", "info") if (value := getattr(args, flag))]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Settings are typed as key=value, with no dashes; see dqn-run --help.")


def _parser() -> argparse.ArgumentParser:
    """Hydra's flags, which `--hydra-help` explains. Here they may stand anywhere, and `--config-dir` may repeat."""
    parser = _Parser(prog="dqn-run", add_help=False, allow_abbrev=False)
    add = parser.add_argument
    add("overrides", nargs="*")
    for flag in (
        "-h --help",
        "--hydra-help",
        "--version",
        "--resolve",
        "-r --run",
        "-m --multirun",
        "-sc --shell-completion",
    ):
        add(*flag.split(), action="store_true")
    for flag in ("-p --package", "-cp --config-path", "-cn --config-name", "--experimental-rerun"):
        add(*flag.split())
    add("-cd", "--config-dir", action="append", default=[])
    add("-c", "--cfg", nargs="?", const="job", choices=["job", "hydra", "all"])
    add(
        "-i",
        "--info",
        nargs="?",
        const="all",
        choices=["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"],
    )
    return parser
