"""Evaluating a saved run, which is only ever read."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqn_runner.config.compose import apply, check_typed_keys
from dqn_runner.config.keys import within
from dqn_runner.config.merging import merge_into
from dqn_runner.config.overrides import parse
from dqn_runner.config.schema import Config
from dqn_runner.config.validation import validate
from dqn_runner.envs.base import Pool
from dqn_runner.envs.make import is_atari, make_env
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError, caution, cautions_to
from dqn_runner.evaluation.episodes import Watcher, evaluate, evaluation_pool, watched_pool
from dqn_runner.evaluation.fit import check_fit
from dqn_runner.evaluation.human import Human
from dqn_runner.evaluation.matches import Match
from dqn_runner.evaluation.policy import Policy, read_policy, restore_policy
from dqn_runner.evaluation.ratings import MOST_SNAPSHOTS, rate
from dqn_runner.evaluation.video.camera import Camera
from dqn_runner.evaluation.video.view import Sink, View
from dqn_runner.evaluation.video.window import Window
from dqn_runner.evaluation.video.writers import video_file
from dqn_runner.learning.device import configured, pick_device, pick_threads
from dqn_runner.offline.estimate import Estimator
from dqn_runner.offline.reading import held_out, read_logs
from dqn_runner.storage.checkpoints import Checkpoints
from dqn_runner.storage.folder import find_run
from dqn_runner.system.seeding import derive_seed, isolated
from dqn_runner.system.signals import Stop
from dqn_runner.traces.record import Recorder

DEFAULT_EPISODES = 10  # for a run with eval.episodes=0
VIDEO_SIDE = 640

_CHANGEABLE = (
    *("env", "eval.episodes", "eval.epsilon", "eval.max_steps", "eval.deterministic", "agent.alpha"),
    *("eval.opponent", "eval.opening"),
)


@dataclass(frozen=True)
class Request:
    """`dqn-eval`'s arguments."""

    run: str
    overrides: Sequence[str]
    best: bool
    seed: int
    random_action: float
    cvar: bool
    record: Path | None
    video: Path | None
    render: bool
    values: bool
    fps: float | None
    ratings: bool


def play(request: Request, notify: Callable[[str], None]) -> dict[str, Any]:
    """The result, as `dqn-eval --json` prints it."""
    trained, saved = read_policy(request.run, request.best, notify)
    config = _amended(trained, request.overrides)
    spec = Spec.from_dict(saved["spec"])
    device = pick_device(config.device, spec)
    # Either kind of noise swaps the action for a random one, so together they are one larger epsilon.
    epsilon = 1 - (1 - config.eval.epsilon) * (1 - request.random_action)
    episodes = config.eval.episodes or DEFAULT_EPISODES
    if config.eval.opponent == "human" and not any(text.startswith("eval.episodes=") for text in request.overrides):
        episodes = 2
    settings = config.eval.model_copy(update={"epsilon": epsilon, "episodes": episodes})
    seed = derive_seed(request.seed, "dqn-eval")  # apart from every stream of training

    with isolated(seed), cautions_to(lambda warning: notify(f"Warning: {warning}")), ExitStack() as cleanup:
        stop = cleanup.enter_context(Stop().listening())
        cleanup.enter_context(configured(device, pick_threads(config, spec, device), config.deterministic))
        policy = restore_policy(config, saved, device, request.run)
        pool, watchers = _stage(request, config, episodes, spec, notify, cleanup)
        if request.ratings:
            found = rate(_snapshots(request.run, config, policy), pool, settings, seed, stop)
            return {"run": request.run, "env_id": config.env.id, "episodes": episodes, "ratings": found}
        human = next((each for each in watchers if isinstance(each, Human)), None)
        result = evaluate(
            policy, pool, settings, seed, watchers, stop, Match(human) if human else Match.of(config, spec)
        )

    report = {
        "run": request.run,
        "env_id": config.env.id,
        "step": policy.step,
        "best": request.best,
        "seed": request.seed,
        "epsilon": config.eval.epsilon,
        "random_action": request.random_action,
        "max_steps": settings.max_steps,
        "episodes": episodes,
        "returns": result.returns,
        "lengths": [episode.length for episode in result.episodes],
        "success_rate": None,
        **result.metrics(),
    }
    if config.env.game:
        report["opponent"] = config.eval.opponent
    if is_atari(config.env):
        report["atari"] = {"sticky": config.env.sticky, "noop_max": config.env.noop_max}
    return report | (result.risk() if request.cvar else {})


def estimate(run: str, overrides: Sequence[str], best: bool, notify: Callable[[str], None]) -> dict[str, Any]:
    """The result, as `dqn-eval --data --json` prints it. `overrides` name the data."""
    config, saved = read_policy(run, best, notify)
    data, spec = {**config.to_dict(), "device": "cpu", "threads": 1}, Spec.from_dict(saved["spec"])
    for override in parse(overrides):
        if override.key in ("data.holdout", "data.categories") or not within(override.key, "data", "device", "threads"):
            raise InputError(f"{override.text} cannot apply to an estimate. Use data.KEY to name a column.")
        apply(data, override)
    config = validate(data)
    if config.env.game:
        raise InputError("Logs do not say whose move a step was, so they cannot judge a game. Use --opponent.")
    device = pick_device(config.device, spec)
    with isolated(0), configured(device, pick_threads(config, spec, device), config.deterministic):
        logs, policy = read_logs(config, spec, notify), restore_policy(config, saved, device, run)
        if not (held := held_out(logs)).all():
            notify(f"The policy was trained on these data, so only the {held.sum():,} held-out episodes count.")
        found = Estimator(logs, held, config.agent.gamma)(policy.agent, policy.network)
    return {"run": run, "data": config.data.path, "step": policy.step, "gamma": config.agent.gamma, **found}


def _snapshots(run: str, config: Config, newest: Policy) -> list[Policy]:
    if not config.env.game:
        raise InputError(f"--ratings compares the players of a two-player game, and {config.env.id} is none.")
    files = Checkpoints(find_run(run)[0].checkpoints).snapshots(before=newest.step)
    if not files:
        raise InputError(f"--ratings needs snapshots, and {run} has none. Train with checkpoint.snapshot_every=N.")
    chosen = files[:: -(-len(files) // MOST_SNAPSHOTS)]
    saved = (read_policy(path, False, caution)[1] for path in chosen)
    return [*(restore_policy(config, each, newest.network.device, run) for each in saved), newest]


def _amended(config: Config, texts: Sequence[str]) -> Config:
    """The device and threads that the run trained with may be busy or absent here, so they are not inherited.

    One observation at a time does not repay a second thread, and beside a live run it would wait for a core each step.
    """
    data = {**config.to_dict(), "device": "cpu", "threads": 1}
    merge_into(data["env"], data["eval"].pop("env", {}))
    overrides = parse([re.sub(r"^([+~]*)eval\.env\.", r"\1env.", text) for text in texts])
    if config.env.given and any(override.key == "env.id" for override in overrides):
        data["env"] |= {"given": False, "vectorized": False}
    for override in overrides:
        if override.key == "env" or not within(override.key, *_CHANGEABLE, "device", "threads"):
            hint = {"env": "env.id=ID", "seed": "--seed N"}.get(override.key)
            keys = ", ".join(("env.KEY", *_CHANGEABLE[1:], "device or threads"))
            raise InputError(f"{override.text} cannot apply to a trained policy. Use {hint or keys}.")
        if within(override.key, "env.train_wrappers"):
            raise InputError(f"{override.text} would change nothing: learning aids are no part of a score.")
        apply(data, override)
    amended = validate(data)
    if amended.env.game != config.env.game:
        raise InputError("env.game cannot change for a trained policy. Leave it out.")
    check_typed_keys(amended, overrides, is_atari)
    name = config.agent.target or config.agent.name
    if amended.agent.arguments != config.agent.arguments and name in ("munchausen", "btr", "cql"):
        raise InputError(f"agent.alpha changes how agent={name} learns, not how it plays. Leave it out.")
    return amended


def _stage(
    request: Request, config: Config, episodes: int, spec: Spec, notify: Callable[[str], None], cleanup: ExitStack
) -> tuple[Pool, list[Watcher]]:
    """The env and all that follows it."""
    if request.record and config.env.game:
        raise InputError("--record cannot keep a two-player game: a trace does not say whose move a step was.")
    human, renders = config.eval.opponent == "human", False
    recorder = Recorder(request.record) if request.record else None
    env, tap = config.env, recorder.tap if recorder else None
    camera = Camera(env, "--video" if request.video else "--render", tap) if request.video or request.render else None
    pool: Pool
    if camera:
        pool = camera.pool
    elif human:
        with make_env(env) as game:
            renders = "ansi" in game.metadata.get("render_modes", ())
        pool = watched_pool(env, "ansi" if renders else None)
    elif tap:
        pool = watched_pool(env, tap=tap)
    else:
        pool = evaluation_pool(env, config.num_envs, episodes)
    cleanup.callback(pool.close)
    check_fit(spec, pool.spec, config.env.id)

    watchers: list[Watcher] = [Human(pool, renders)] if human and isinstance(pool, EnvPool) else []
    if camera:
        fps = request.fps or camera.fps
        sinks: list[Sink] = []
        if request.render:
            window = Window(f"dqn-eval: {config.env.id}", fps)
            cleanup.callback(window.close)
            sinks.append(window.show)
        if request.video:
            sinks.append(cleanup.enter_context(video_file(request.video, fps)))
        watchers.append(View(camera, sinks, VIDEO_SIDE, request.values))
    if recorder:
        if earlier := recorder.open():
            notify(f"{request.record} holds {earlier} episode(s) already. They are kept; the same --seed repeats them.")
        watchers.append(recorder)
    return pool, watchers
