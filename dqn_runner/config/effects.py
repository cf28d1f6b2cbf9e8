"""Which typed keys do nothing, given the options that were chosen."""

from collections.abc import Callable, Iterable, Iterator

from dqn_runner.config import builtin
from dqn_runner.config.keys import unread_keys, within
from dqn_runner.config.schema import Config, EnvConfig

Rule = tuple[tuple[str, ...], str]
"""Keys or sections that have no effect, and the end of a sentence that says why."""

UNTIMED_EXPLORATION = ("constant", "ladder", "noisy", "piecewise")  # these have no fall that `AUTO_STEPS` could slow
AUTO_STEPS = {"finite_steps": 50_000, "short_steps": 100_000}  # docs/envs.md has the reasons
_EPSILON = ("exploration.start", "exploration.end", "exploration.steps", "exploration.fraction")
_COLLECTING = (
    *("exploration", "overlap", "buffer.capacity", "agent.learning_starts", "agent.train_every", "agent.updates"),
    *("env.train_wrappers", "env.keep_info"),
)
_SIMULATING = ("env", "num_envs", "eval.epsilon", "eval.max_steps", "eval.video", "eval.env")
_DESCRIBING = ("env.id", "env.name", "env.frame_stack", "env.clip_rewards", "env.read_as", "env.max_words")


def needed_option(config: Config, key: str, is_atari: Callable[[EnvConfig], bool]) -> str | None:
    """The choice, such as `agent=c51`, without which `key` does not exist; None if this config has it."""
    if key.startswith("eval.env."):
        return needed_option(config.model_copy(update={"env": config.eval_env}), key.removeprefix("eval."), is_atari)
    group = key.partition(".")[0]
    owners = builtin.owners(key)
    if group == "data" and not config.data.path and key != "data.path":
        return "data.path"
    if config.data.path and within(key, *_COLLECTING):
        return "a run that plays, without data.path"
    if not config.env.exists and within(key, *_SIMULATING) and not (key == "env" or within(key, *_DESCRIBING)):
        return "an env in place of env=logs"
    if group == "env":
        return "an Atari env, such as env=breakout" if "atari" in owners and not is_atari(config.env) else None
    if within(key, "network.convolutions") and not config.network.may_convolve:
        return "our convolutions, as network=small_cnn has them"
    if key in ("eval.opponent", "eval.opening") and not config.env.game:
        return "a two-player game, such as env=tictactoe"
    if key == "buffer.cut" and config.buffer.cut and config.exploration.name in ("noisy", "param_noise"):
        return (
            None
            if config.buffer.preload or config.exploration.target
            else "random actions to cut at, as exploration=linear takes"
        )
    if group == "tracker" and owners and owners[0] not in config.tracker.options and key != f"tracker.{owners[0]}":
        return f"tracker={owners[0]}"
    if group in ("agent", "optimizer", "exploration", "bonus", "distributed"):
        section = getattr(config, group)
        if owners and section.name not in owners and getattr(section, "target", None) is None:
            return " or ".join(f"{group}={owner}" for owner in owners)
    return None


def idle_warnings(config: Config, keys: Iterable[str], agent_rules: Iterable[Rule]) -> list[str]:
    """A warning for each of `keys` that exists but that this config never reads."""
    rules = [*agent_rules, *_idle(config)]
    reasons = {key: next((why for sections, why in rules if within(key, *sections)), None) for key in keys}
    return [f"{key} has no effect {why}." for key, why in reasons.items() if why]


def _idle(config: Config) -> Iterator[Rule]:
    buffer, exploration = config.buffer, config.exploration
    if config.network.normalize is True:
        yield ("network.rescale",), "with network.normalize=true"
    if not config.network.may_convolve:
        yield ("network.motion",), "without our convolutions"
    if config.env.frame_stack == 1:
        yield ("network.motion",), "with env.frame_stack=1"
    if not config.agent.resets.every:
        yield ("agent.resets.count", "agent.resets.keep"), "with agent.resets.every=0"
    if not config.agent.anneal.updates:
        yield ("agent.anneal.n_step", "agent.anneal.gamma"), "with agent.anneal.updates=0"
    if config.network.dueling_streams and config.agent.name in ("iqn", "btr"):
        yield ("agent.width",), "beside network.dueling_streams"
    if not config.tracker.options:
        yield ("tracker.project", "tracker.group"), "without tracker=wandb or tracker=mlflow"
    for key, readers in unread_keys(buffer.options):
        yield (key,), f"without {' or '.join(f'buffer={option}' for option in readers)}"
    if config.optimizer.schedule.name == "constant":
        keys = tuple(f"optimizer.schedule.{key}" for key in ("hold", "steps", "final"))
        yield keys, "while optimizer.schedule.name=constant"
    if exploration.name in UNTIMED_EXPLORATION:
        yield tuple(f"exploration.{key}" for key in AUTO_STEPS), f"with exploration={exploration.name}"
    if exploration.name == "param_noise" or exploration.temperature or exploration.target:
        yield ("exploration.short_steps",), "without plain epsilon-greedy"
    if not config.network.scale_values and config.agent.arguments.get("v_min") != "auto":
        yield ("exploration.short_steps",), "without network.scale_values, which finds the outsized rewards"
    if exploration.name == "noisy" and not exploration.target:
        yield _EPSILON, "with exploration=noisy, which has no epsilon"
    if exploration.name == "param_noise":
        yield ("exploration.temperature",), "with exploration=param_noise"
    if exploration.name == "ladder":
        yield _EPSILON[1:], "with exploration=ladder, where each env keeps its epsilon"
    if exploration.name == "constant":
        yield ("exploration.steps", "exploration.fraction"), "with exploration=constant"
    if exploration.name == "piecewise" and not follows_epsilon_keys(config):
        yield _EPSILON, "beside exploration.points"
    if config.eval.episodes == 0:
        keys = (*["every"] * (not config.data.path), "epsilon", "max_steps", "video", "env", "opponent")
        yield tuple(f"eval.{key}" for key in keys), "with eval.episodes=0"


def follows_epsilon_keys(config: Config) -> bool:
    """Whether a piecewise schedule's points are the default ones, made from `start`, `end` and `steps`."""
    exploration = config.exploration
    return exploration.points == [(0, exploration.start), (exploration.steps, exploration.end)]
