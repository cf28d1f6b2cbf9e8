"""Options that cannot work together, whatever the agent."""

from itertools import pairwise

from dqn_runner.config.schema import Config
from dqn_runner.errors import InputError


def check(config: Config) -> list[str]:
    """Refuse what cannot work, with the reason. Returns warnings about what can, but is unlikely to be meant."""
    _check_buffer(config)
    _check_exploration(config)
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
