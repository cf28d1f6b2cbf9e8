"""`dqn-run`: train, resume or sweep."""

import argparse
import importlib.metadata
from collections.abc import Sequence
from typing import NoReturn

import yaml

from dqn_runner import api
from dqn_runner.cli.guard import guarded
from dqn_runner.config.keys import GROUPS
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import parse, split
from dqn_runner.errors import InputError, warn
from dqn_runner.run.configure import configure, resume_path
from dqn_runner.storage.manifest import FILE, is_sweep

_EXAMPLES = """\
examples:
  dqn-run env=breakout buffer=prioritized
  dqn-run env=bitflip 'buffer=[her,prioritized,nstep]' optimizer.lr=3e-4
  dqn-run env=gym env.id=my_envs:Maze-v0 env.kwargs.size=9
  dqn-run resume=outputs/RUN total_steps=2e6
  dqn-run -m buffer=uniform,prioritized 'seed=range(5)' hydra/launcher=joblib hydra.launcher.n_jobs=2
  dqn-run env=pong --cfg job      (every key, with the value it would have)

exit status: 0 done, 1 failed while running, 2 bad config or input, 130 or 143 stopped by a signal and saved"""


@guarded
def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_intermixed_args(argv)
    if args.version:
        print(f"dqn-run {importlib.metadata.version('dqn-runner')}")
        return 0
    library = Library(args.config_dir, args.config_name)
    if args.help:
        print(f"{parser.format_help()}\n{_groups(library)}\n\n{_EXAMPLES}")
        return 0

    resume = resume_path(parse(text for text in args.overrides if split(text)[1] == "resume"))
    if resume and library.primary:
        warn(f"A resume keeps the saved config, so {library.primary} is not read. Type the keys to change.")
    sweep = resume if resume is not None and is_sweep(resume) else None
    if sweep or args.multirun:
        if args.cfg:
            raise InputError(
                f"--cfg shows one run's config. Give one value for each key, with no -m; a sweep's are in its {FILE}."
            )
        if resume and not sweep:
            raise InputError(
                f"resume={resume} is not a sweep's folder. Drop -m to resume a run, or sweep with init_from."
            )

        from dqn_runner.sweeps import driver

        return driver.resume_sweep(sweep, args.overrides) if sweep else driver.start_sweep(library, args.overrides)

    overrides = parse(args.overrides)
    config = configure(library, overrides)
    if args.cfg:
        api.warn_of_typing(config, overrides)
        print(yaml.safe_dump(config.to_dict(), sort_keys=False, allow_unicode=True), end="")
    else:
        api.start(config, overrides)
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Settings are typed as key=value, with no dashes; see dqn-run --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dqn-run",
        usage="dqn-run [-m] [GROUP=OPTION ...] [KEY=VALUE ...]",
        description="Train a deep Q-learning agent, resume a run or a sweep, or sweep over settings.",
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("overrides", nargs="*", help=argparse.SUPPRESS)
    add("-m", "--multirun", action="store_true", help="sweep: one job for each combination of key=a,b values")
    add("-c", "--cfg", nargs="?", const="job", choices=["job"], help="print the resolved config and stop")
    add("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's flag; --cfg always resolves
    add("-cd", "--config-dir", action="append", default=[], metavar="DIR", help="a folder of your own YAML files")
    add("-cn", "--config-name", metavar="NAME", help="your own top-level YAML file")
    add("--version", action="store_true", help="print the version and stop")
    add("-h", "--help", action="store_true", help="print this help and stop")
    return parser


def _groups(library: Library) -> str:
    lines = (
        f"  {group:<16}{', '.join(library.options(group))}" for group in (*GROUPS, "hydra/launcher", "hydra/sweeper")
    )
    return "\n".join(["groups and their options:", *lines])
