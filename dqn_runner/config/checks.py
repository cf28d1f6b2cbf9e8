"""Options that cannot work together, whatever the agent."""

from itertools import pairwise

from dqn_runner.config.schema import Config
from dqn_runner.errors import InputError


def check(config: Config) -> list[str]:
    """Refuse what cannot work, with the reason. Returns warnings about what can, but is unlikely to be meant."""
    _check_buffer(config)
    _check_exploration(config)
    if config.data.path or not config.env.exists:
        _check_data(config)
    if config.env.game:
        _check_game(config)
    evaluates = config.eval.every > 0 and config.eval.episodes > 0
    if config.stop_at_return is not None and not evaluates:
        raise InputError("stop_at_return compares periodic evaluations. Set eval.every and eval.episodes above 0.")

    warnings = []
    if config.stop_at_return is not None and config.eval.every > config.total_steps:
        warnings.append(f"stop_at_return has no effect, as eval.every={config.eval.every} is beyond total_steps.")
    return warnings


def _check_buffer(config: Config) -> None:
    buffer = config.buffer
    if buffer.her and buffer.learned_her:
        raise InputError("buffer=her and buffer=learned_her are two sources of the same hindsight. Choose one.")
    if buffer.cut and (buffer.her or buffer.learned_her or buffer.recurrent):
        raise InputError("buffer.cut applies to single steps with their real goals. Set buffer.cut=false.")
    if buffer.prioritized and buffer.sampler.target:
        raise InputError(f"buffer=prioritized and {buffer.sampler.target} are two samplers. Choose one.")
    if config.network.core and not buffer.recurrent:
        raise InputError(f"network.core={config.network.core} learns from sequences. Add recurrent to the buffer list.")


def _check_data(config: Config) -> None:
    buffer = config.buffer
    if not config.data.path:
        raise InputError("env=logs has no simulator, so it needs data. Give data.path=FILE.csv.")
    if config.eval.episodes and not config.env.exists:
        raise InputError("env=logs has no simulator to play episodes in. Set eval.episodes=0, or name an env.")
    faults = {
        "buffer.preload, which is for a run that also plays": buffer.preload,
        "hindsight": buffer.her or buffer.learned_her,
        "a bonus, which is for exploring": config.bonus.name != "none",
        "Ray, whose workers play": config.distributed.name != "none",
        "a two-player game": config.env.game,
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise InputError(f"With data.path a run trains on the data alone, and cannot use {fault}. Leave one out.")


def _check_game(config: Config) -> None:
    env, buffer = config.env, config.buffer
    history = "its history would mix the two players' views"
    faults = {
        f"buffer=recurrent: {history}": buffer.recurrent,
        f"env.frame_stack: {history}": env.frame_stack > 1,
        "hindsight: a goal is one player's, and not the other's loss": buffer.her or buffer.learned_her,
        "a bonus: what one player finds new is no loss to the other": config.bonus.name != "none",
        "env.train_wrappers: put PettingZoo wrappers in env.wrappers": env.train_wrappers,
        "buffer.preload: a trace does not say whose move a step was": buffer.preload,
        "env.action_mask=false: an illegal move would end a game outside its rules": env.action_mask is not True,
        "env.legacy: a game is in PettingZoo's registry": env.legacy,
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise InputError(f"Self-play cannot use {fault}. Leave it out.")


def _check_exploration(config: Config) -> None:
    exploration = config.exploration
    if exploration.name == "piecewise":
        steps = [step for step, _ in exploration.points]
        if not steps or any(later < earlier for earlier, later in pairwise(steps)):
            raise InputError(
                "exploration.points must be [step, epsilon] pairs in rising order: "
                "'exploration.points=[[0,1],[50000,0.1]]'."
            )
    if exploration.name == "exponential" and not (exploration.start and exploration.end):
        raise InputError("exploration=exponential never reaches 0. Set exploration.start and exploration.end above 0.")
