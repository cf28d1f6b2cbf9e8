"""Which typed keys do nothing, given the options that were chosen."""

from collections.abc import Iterable, Iterator

from dqn_runner.config import builtin
from dqn_runner.config.keys import within
from dqn_runner.config.schema import Config

_REPLAY = (
    "buffer.capacity",
    "buffer.preload",
    "agent.batch_size",
    "agent.learning_starts",
    "agent.train_every",
    "agent.updates",
    "agent.target_every",
    "agent.target_tau",
    "agent.double",
    "agent.loss",
    "checkpoint.replay",
)
_EPSILON = ("exploration.start", "exploration.end", "exploration.steps")


def needed_option(config: Config, key: str) -> str | None:
    """The choice, such as `agent=c51`, without which `key` does not exist; None if this config has it."""
    group = key.partition(".")[0]
    owners = builtin.owners(key)
    if group == "env":
        is_atari = "ALE/" in config.env.id or "NoFrameskip" in config.env.id or config.env.name in owners
        return "an Atari env, such as env=breakout" if "atari" in owners and not is_atari else None
    if group in ("agent", "optimizer", "exploration", "distributed"):
        section = getattr(config, group)
        if owners and section.name not in owners and getattr(section, "target", None) is None:
            return " or ".join(f"{group}={owner}" for owner in owners)
    return None


def idle_warnings(config: Config, keys: Iterable[str]) -> list[str]:
    """A warning for each of `keys` that exists but that this config never reads."""
    rules = list(_idle(config))
    reasons = {key: next((why for sections, why in rules if within(key, *sections)), None) for key in keys}
    return [f"{key} has no effect {why}." for key, why in reasons.items() if why]


def _idle(config: Config) -> Iterator[tuple[tuple[str, ...], str]]:
    buffer, exploration = config.buffer, config.exploration
    yield ("hydra.job", "hydra.verbose", "hydra.output_subdir"), "in dqn-run, which keeps its own folder and log"
    if config.agent.target is None:
        if config.agent.name == "a2c":
            yield _REPLAY, "with agent=a2c, which has no replay and no target network"
            yield ("exploration",), "with agent=a2c, which explores by sampling its policy"
        else:
            yield ("eval.deterministic",), "without agent=a2c"
        if config.agent.name in ("c51", "qr", "cvar"):
            yield ("agent.loss",), f"with agent={config.agent.name}, which has a loss of its own"
    if not buffer.prioritized:
        yield ("buffer.priority",), "without buffer=prioritized"
    if not (buffer.her or buffer.learned_her):
        yield ("buffer.hindsight",), "without buffer=her or buffer=learned_her"
    if not buffer.learned_her:
        yield ("buffer.describer",), "without buffer=learned_her"
    if not buffer.recurrent:
        yield ("buffer.sequence", "buffer.priority.eta", "network.core_size"), "without buffer=recurrent"
    if config.optimizer.schedule.name == "constant":
        keys = tuple(f"optimizer.schedule.{key}" for key in ("hold", "steps", "final"))
        yield keys, "while optimizer.schedule.name=constant"
    if exploration.name == "noisy":
        yield _EPSILON, "with exploration=noisy, which has no epsilon"
    if exploration.name == "constant":
        yield ("exploration.steps",), "with exploration=constant"
    if exploration.name == "piecewise" and not follows_epsilon_keys(config):
        yield _EPSILON, "beside exploration.points"
    if config.eval.episodes == 0:
        yield ("eval.every", "eval.epsilon", "eval.max_steps", "eval.video"), "with eval.episodes=0"


def follows_epsilon_keys(config: Config) -> bool:
    """Whether a piecewise schedule's points are the default ones, made from `start`, `end` and `steps`."""
    exploration = config.exploration
    return exploration.points == [(0, exploration.start), (exploration.steps, exploration.end)]
