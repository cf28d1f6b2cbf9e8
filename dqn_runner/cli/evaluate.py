"""`dqn-eval`: how well a run's policy plays."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from dqn_runner.cli.guard import guarded
from dqn_runner.errors import InputError, Interrupted
from dqn_runner.storage.files import as_json

_SHOWN_LEVELS = ("0.05", "0.1", "0.25", "0.5", "0.75", "1.0")


@guarded
def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_intermixed_args(argv)
    run, overrides = _separate(args.words)
    if args.data:
        return _estimate(args, run, overrides)
    flags = {"episodes": args.episodes, "epsilon": args.epsilon, "max_steps": args.max_steps, "opponent": args.opponent}
    overrides += [f"eval.{key}={value}" for key, value in flags.items() if value is not None]
    if not (args.video or args.render) and (args.fps or not args.values):
        raise InputError("--no-values and --fps change a video. Add --video FILE or --render.")
    if args.ratings and (args.opponent or args.video or args.render or args.cvar or args.best):
        raise InputError("--ratings plays the run's own snapshots, and only rates them. Leave the other flags out.")

    from dqn_runner.evaluation.saved import Request, play  # PyTorch is slow to import

    options = ("best", "seed", "random_action", "cvar", "record", "video", "render", "values", "fps", "ratings")
    request = Request(run, overrides, **{name: getattr(args, name) for name in options})
    try:
        with _stdout_to_stderr():
            report = play(request, lambda notice: print(notice, file=sys.stderr))
    except Interrupted:
        print("Stopped.", file=sys.stderr)
        raise
    print(as_json(report) if args.json else "\n".join((_describe_ratings if args.ratings else _describe)(report)))
    for path in filter(None, (args.record, args.video)):
        print(f"Wrote {path}", file=sys.stderr)


def _estimate(args: argparse.Namespace, run: str, overrides: list[str]) -> None:
    for name, value in vars(args).items():
        if name not in ("words", "data", "json", "best") and value != _parser().get_default(name):
            raise InputError(
                f"--{name.replace('_', '-')} is about playing episodes, and --data plays none. Leave it out."
            )

    from dqn_runner.evaluation.saved import estimate
    from dqn_runner.offline.estimate import told

    with _stdout_to_stderr():
        report = estimate(run, [*overrides, f"data.path={args.data}"], args.best, print)
    title = f"Discounted return of the policy from step {report['step']:,}, by {report['estimate_episodes']:,} episodes"
    print(as_json(report) if args.json else f"{title}: {told(report)}")


def _separate(words: Sequence[str]) -> tuple[str, list[str]]:
    """The run and the overrides. A run's own name may hold a '='."""
    runs = [word for word in words if not ("=" in word or word.startswith("~env.")) or os.path.exists(word)]  # noqa: PTH110
    if len(runs) != 1:
        found = f"{len(runs)} were given: {', '.join(runs)}" if runs else f"none of these is one: {', '.join(words)}"
        raise InputError(f"dqn-eval takes one run folder, but {found}. Write dqn-eval RUN [env.KEY=VALUE ...].")
    return runs[0], [word for word in words if word != runs[0]]


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keep what envs print, from Python or from C, out of the result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _describe(report: dict[str, Any]) -> Iterator[str]:
    conditions = [f"seed {report['seed']}", f"epsilon {report['epsilon']:g}"]
    if report["random_action"]:
        conditions.append(f"random actions {report['random_action']:g}")
    if atari := report.get("atari"):
        conditions.append(f"sticky actions {atari['sticky']:g}, up to {atari['noop_max']} no-ops")
    policy = f"{'best policy' if report['best'] else 'policy'} from step {report['step']:,}"
    yield f"{report['env_id']}, {policy}; {', '.join(conditions)}"
    returns = report["returns"]
    yield (
        f"Return over {report['episodes']:,} episode(s): {report['return_mean']:,.2f} +/- {report['return_std']:,.2f} "
        f"(from {min(returns):,.2f} to {max(returns):,.2f}), mean length {report['length_mean']:,.1f}"
    )
    for side, title in (
        ("", f"Against {report.get('opponent')}"),
        ("_first", "  moving first"),
        ("_second", "  second"),
    ):
        if f"win_rate{side}" in report:
            yield f"{title}: " + ", ".join(
                f"{end} {report[f'{end}_rate{side}']:.1%}" for end in ("win", "draw", "loss")
            )
    if "raw_return_mean" in report:
        yield f"The env's own return, before env.wrappers: {report['raw_return_mean']:,.2f}"
    if report["success_rate"] is not None:
        yield f"Success rate: {report['success_rate']:.1%}"
    if report["capped"]:
        yield f"{report['capped']} of {report['episodes']} episodes hit the cap, --max-steps {report['max_steps']}"
    if "cvar" in report:
        yield f"{'Level':>6}{'VaR':>12}{'CVaR':>12}"
        for level in _SHOWN_LEVELS:
            yield f"{level:>6}{report['var'][level]:>12,.2f}{report['cvar'][level]:>12,.2f}"


def _describe_ratings(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['env_id']}: Elo ratings, from {report['episodes']:,} games a pair. A random player has 0."
    top = max(1, *(each["rating"] for each in report["ratings"]))
    for each in report["ratings"]:
        yield f"{each['step']:>13,}{each['rating']:>8.0f}  {'#' * round(50 * each['rating'] / top)}"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dqn-eval",
        usage="%(prog)s RUN [options] [env.KEY=VALUE ...]",
        description="Play fresh episodes with a run's policy. The run may still be training; it is only read.",
        epilog="Example: dqn-eval outputs/my-run --best --episodes 100 env.sticky=0",
    )
    count = _number(int, 1, 2**62, "a whole number, 1 or more")
    chance = _number(float, 0, 1, "a probability, from 0 to 1")
    seed = _number(int, 0, 2**63, "a whole number, 0 or more")
    add = parser.add_argument
    add("words", nargs="+", metavar="RUN", help="a run's folder, or a checkpoint or snapshot in it; and any overrides")
    add("--episodes", type=count, metavar="N", help="how many to play (default: the run's eval.episodes)")
    add("--best", action="store_true", help="use the best policy that training evaluated, not the newest")
    add("--json", action="store_true", help="print one JSON object")
    add("--seed", type=seed, default=0, metavar="N", help="the same seed gives the same episodes (default: 0)")
    add("--epsilon", type=chance, metavar="E", help="the chance of a random action (default: the run's eval.epsilon)")
    add("--random-action", type=chance, default=0.0, metavar="P", help="action noise, on top of epsilon")
    add("--max-steps", type=count, metavar="N", help="the cap on one episode (default: the run's eval.max_steps)")
    add("--data", type=_path, metavar="PATH", help="play nothing, and estimate the return from this table or traces")
    add("--opponent", metavar="WHO", help="in a game: random, human or a run (default: the run's eval.opponent)")
    add("--ratings", action="store_true", help="in a game: let the run's snapshots play each other, and rate them")
    add("--cvar", action="store_true", help="report the returns' VaR and CVaR at levels from 0.05 to 1")
    add("--record", type=_path, metavar="DIR", help="add the episodes to this folder, as traces for buffer.preload")
    add("--video", type=_video, metavar="FILE", help="write the episodes beside their Q-values, as .mp4 or .gif")
    add("--render", action="store_true", help="show the same view in a window")
    add("--no-values", dest="values", action="store_false", help="show the game alone")
    add("--fps", type=_number(float, 0.1, 240, "from 0.1 to 240"), help="steps shown a second (default: the env's)")
    return parser


def _number(kind: type, low: float, high: float, wanted: str) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            value = int(text) if text.isdecimal() else float(text)
            if low <= value <= high and kind(value) == value:
                return kind(value)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"should be {wanted}, not {text!r}")

    return read


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("is empty; give a path")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path raises on an unknown ~name)


def _video(text: str) -> Path:
    path = _path(text)
    if path.suffix.lower() not in (".mp4", ".gif") or path.is_dir():
        raise argparse.ArgumentTypeError(f"should be a file whose name ends in .mp4 or .gif, not {text!r}")
    return path
