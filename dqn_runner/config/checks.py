"""Options that cannot work together, as far as the config alone can tell."""

from itertools import pairwise

from dqn_runner.config.schema import Config
from dqn_runner.errors import InputError


def check(config: Config) -> list[str]:
    """Refuse what cannot work, with the reason. Returns warnings about what can, but is unlikely to be meant."""
    _check_buffer(config)
    _check_agent(config)
    _check_exploration(config)
    evaluates = config.eval.every > 0 and config.eval.episodes > 0
    if config.stop_at_return is not None and not evaluates:
        raise InputError("stop_at_return compares periodic evaluations. Set eval.every and eval.episodes above 0.")

    warnings = []
    agent = config.agent
    if agent.name != "a2c":
        if agent.learning_starts >= config.total_steps:
            warnings.append(
                f"agent.learning_starts={agent.learning_starts} is not below total_steps={config.total_steps}: "
                "the run ends during its warm-up and learns nothing."
            )
        if not agent.train_every:
            warnings.append("agent.train_every=0 turns learning off.")
        if not agent.target_every:
            warnings.append("agent.target_every=0: the target network keeps its first weights.")
    if config.stop_at_return is not None and config.eval.every > config.total_steps:
        warnings.append(f"stop_at_return has no effect, as eval.every={config.eval.every} is beyond total_steps.")
    return warnings


def _check_buffer(config: Config) -> None:
    buffer = config.buffer
    if buffer.her and buffer.learned_her:
        raise InputError("buffer=her and buffer=learned_her are two sources of the same hindsight. Choose one.")
    if config.network.core and not buffer.recurrent and config.agent.name != "a2c":
        raise InputError(f"network.core={config.network.core} learns from sequences. Add recurrent to the buffer list.")


def _check_agent(config: Config) -> None:
    agent = config.agent
    if agent.v_min >= agent.v_max:
        raise InputError(f"agent.v_min={agent.v_min} must be below agent.v_max={agent.v_max}.")
    if agent.name == "a2c":
        check_on_policy(config)


def check_on_policy(config: Config) -> None:
    name = f"agent={config.agent.target or config.agent.name}"
    if replayed := [option for option in config.buffer.options if option != "nstep"]:
        raise InputError(
            f"{name} learns from fresh rollouts and has no replay, so buffer={replayed[0]} cannot apply. "
            "Use buffer=uniform, or a value-based agent such as dqn."
        )
    if config.buffer.preload:
        raise InputError(f"{name} is on-policy, so it cannot learn from buffer.preload. Use an agent such as dqn.")
    if config.network.core:
        raise InputError(f"network.core needs buffer=recurrent, which {name} cannot use. Try env.frame_stack.")
    if config.exploration.name in ("noisy", "param_noise"):
        raise InputError(
            f"{name} explores by sampling its policy, so exploration={config.exploration.name} cannot apply. "
            "Leave it out, and tune agent.entropy."
        )
    if config.network.dueling:
        raise InputError(f"network.dueling splits Q-values, and {name} has none. Set network.dueling=false.")


def _check_exploration(config: Config) -> None:
    exploration = config.exploration
    if exploration.name == "piecewise":
        steps = [step for step, _ in exploration.points]
        if not steps or any(later < earlier for earlier, later in pairwise(steps)):
            raise InputError("exploration.points must be [step, epsilon] pairs in rising order: [[0,1],[50000,0.1]].")
    if exploration.name == "exponential" and not (exploration.start and exploration.end):
        raise InputError("exploration=exponential never reaches 0. Set exploration.start and exploration.end above 0.")
