"""What an agent's choices of memory, target and actor rule out, or leave unread."""

from collections.abc import Iterator

from torch.optim import Optimizer

from dqn_runner.base.agent import Agent, declared
from dqn_runner.base.explorer import Explorer
from dqn_runner.base.sampler import Sampler
from dqn_runner.config import limits
from dqn_runner.config.effects import Rule, follows_epsilon_keys
from dqn_runner.config.schema import Config, Pluggable
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError
from dqn_runner.learning.methods import make_agent
from dqn_runner.learning.parts import own_arguments, own_class
from dqn_runner.learning.schedules import epsilon_schedule

_REPLAY = (
    *("buffer.capacity", "buffer.cut", "checkpoint.replay"),
    *("agent.batch_size", "agent.learning_starts", "agent.train_every", "agent.updates"),
)
_TARGET = ("agent.target_every", "agent.target_clock", "agent.target_tau", "agent.double")


def check_agent(config: Config, agent: Agent) -> list[str]:
    """Refuse what this agent cannot do. Returns warnings about what it can, but is unlikely to be meant."""
    name, settings, warnings = _name(config), config.agent, []
    if agent.uses_rollouts:
        _check_rollouts(config, agent, name)
    if agent.samples_actions:
        _check_sampling(config, name)
    _check_own_parts(config, agent, name)
    agent.check_config(config)
    if config.env.game and not agent.zero_sum:
        raise InputError(
            f"Self-play gives one player the negative of the other's values, and for {name} that change of sign is "
            "wrong: it does not maximise a mean. Use an agent such as dqn, qr or c51."
        )
    if (
        config.network.scale_values is True
        and not declared(agent, "loss_degrees")
        and getattr(agent.config, "squash", False)
    ):
        raise InputError("network.scale_values and agent.squash are two ways to tame large values. Turn one off.")
    if config.data.path:
        if agent.uses_rollouts or agent.samples_actions:
            raise InputError(f"{name} learns from its own fresh steps, so not from data.path. Use agent=cql.")
    elif not agent.uses_rollouts:
        if settings.learning_starts >= config.total_steps:
            warnings.append(
                f"agent.learning_starts={settings.learning_starts} is not below total_steps={config.total_steps}: "
                "the run ends during its warm-up and learns nothing."
            )
        if not settings.train_every:
            warnings.append("agent.train_every=0 turns learning off.")
    elif config.num_envs * config.buffer.n_step > config.total_steps:
        warnings.append(
            f"A rollout of num_envs x buffer.n_step = {config.num_envs * config.buffer.n_step} steps is longer than "
            f"total_steps={config.total_steps}: the run learns nothing."
        )
    if agent.uses_target_network and not settings.target_every:
        warnings.append("agent.target_every=0: the target network keeps its first weights.")
    return warnings


def check_epsilon(config: Config, spec: Spec) -> list[str]:
    """Warns of a new run that ends before epsilon has fallen."""
    epsilon = epsilon_schedule(config.exploration, spec.is_finite)
    last, final = epsilon(config.total_steps // config.distributed.workers), epsilon(2**63)
    if config.data.path:
        return []
    if last <= final + 0.1 or config.resume or config.exploration.target or make_agent(config.agent).samples_actions:
        return []
    own_points = config.exploration.name == "piecewise" and not follows_epsilon_keys(config)
    advice = "Change exploration.points" if own_points else "Lower exploration.steps, or set exploration.fraction"
    return [f"Epsilon will still be {last:.2f} at the end, on its way to {final:g}. {advice}."]


def idle_rules(config: Config, agent: Agent) -> Iterator[Rule]:
    """A user's class may read any key under `agent`, unless it takes its loss as it is from a class that says not."""
    name, own = _name(config), config.agent.target is not None
    rules: list[Rule] = []
    if agent.uses_rollouts:
        rules.append((_REPLAY, f"with {name}, which has no replay"))
    if not agent.uses_target_network:
        rules.append((_TARGET, f"with {name}, which has no target network"))
    if agent.samples_actions:
        rules.append((("exploration",), f"with {name}, which explores by sampling its policy"))
    else:
        rules.append((("eval.deterministic",), "without agent=a2c"))
    if not declared(agent, "loss_degrees"):
        rules.append((("network.scale_values",), f"with {name}, whose outputs are not plain Q-values"))
    for key, section, base in _own_parts(config):
        read = {*own_arguments(section, key, own_class(section, key, base)), "_target_", "schedule", "lr"}
        read |= {"sigma", "adapt_every"} if config.exploration.name in ("noisy", "param_noise") else set()
        unread = section.plain(exclude_unset=True).keys() - read - ({"fraction"} if "steps" in read else set())
        rules.append((tuple(f"{key}.{each}" for each in unread), f"with {section.target}, which has no such argument"))
    for keys, why in rules:
        yield tuple(key for key in keys if not (own and key.startswith("agent."))), why
    yield tuple(f"agent.{key}" for key in declared(agent, "unused_keys")), f"with {name}, whose loss does not read it"


def _name(config: Config) -> str:
    return f"agent={config.agent.name}" if config.agent.target is None else config.agent.target


def _check_own_parts(config: Config, agent: Agent, name: str) -> None:
    if not (isinstance(agent.lookahead, int) and 0 <= agent.lookahead <= limits.WINDOW):
        raise InputError(f"{name}.lookahead is {agent.lookahead!r}. It must be a count, up to {limits.WINDOW:,}.")
    if agent.lookahead and (agent.uses_rollouts or config.buffer.recurrent):
        other = "rollouts" if agent.uses_rollouts else "buffer=recurrent"
        raise InputError(f"{name}.lookahead reads on from single steps of a replay, so it cannot work with {other}.")
    if agent.uses_rollouts and config.buffer.sampler.target:
        raise InputError(f"{name} has no replay, so buffer.sampler has nothing to draw from. Leave it out.")
    if agent.samples_actions and config.exploration.target:
        raise InputError(f"{name} explores by sampling its policy, so exploration._target_ cannot apply. Leave it out.")
    anneal = config.agent.anneal
    if anneal.updates and anneal.n_step != config.buffer.n_step and agent.rollout_returns:
        raise InputError(f"{name} sums its own returns, so agent.anneal.n_step must equal buffer.n_step.")
    if agent.pretraining() and config.distributed.name != "none":
        raise InputError(f"{name} pretrains before its first step, which Ray's workers cannot. Set agent.pretrain=0.")
    if config.bonus.name != "none" and agent.uses_rollouts:
        raise InputError(f"bonus={config.bonus.name} is worked out as a replay is sampled, and {name} has none.")
    if config.agent.acts_with_target and (config.distributed.name != "none" or not agent.uses_target_network):
        raise InputError("agent.acts_with_target needs one target network, so neither Ray nor an agent without one.")
    if config.network.noisy_layers and (agent.samples_actions or config.exploration.name in ("noisy", "param_noise")):
        raise InputError("network.noisy_layers adds noise to an epsilon schedule, and this run has none. Set it to 0.")
    for key, section, base in _own_parts(config):
        own_arguments(section, key, own_class(section, key, base))


def _own_parts(config: Config) -> Iterator[tuple[str, Pluggable, type]]:
    parts = ("exploration", config.exploration, Explorer), ("buffer.sampler", config.buffer.sampler, Sampler)
    return (part for part in (*parts, ("optimizer", config.optimizer, Optimizer)) if part[1].target)


def _check_rollouts(config: Config, agent: Agent, name: str) -> None:
    if replayed := [option for option in config.buffer.options if option != "nstep"]:
        raise InputError(
            f"{name} learns from fresh rollouts and has no replay, so buffer={replayed[0]} cannot apply. "
            "Use buffer=uniform, or an agent with a replay, such as dqn."
        )
    if config.overlap is True:
        raise InputError(f"{name} learns from steps that its newest weights played, so overlap=true cannot apply.")
    if config.buffer.preload:
        raise InputError(f"{name} has no replay, so it cannot learn from buffer.preload. Use an agent such as dqn.")
    if config.network.core:
        raise InputError(f"network.core needs buffer=recurrent, which {name} cannot use. Try env.frame_stack.")
    if (minibatches := agent.rollout_passes()[1]) > (steps := config.num_envs * config.buffer.n_step):
        raise InputError(
            f"{name} cannot cut a rollout of {steps} steps into {minibatches} minibatches. "
            "Lower agent.minibatches, or raise num_envs or buffer.n_step."
        )


def _check_sampling(config: Config, name: str) -> None:
    if config.exploration.name in ("noisy", "param_noise"):
        raise InputError(
            f"{name} explores by sampling its policy, so exploration={config.exploration.name} cannot apply. "
            "Leave it out, and tune agent.entropy."
        )
    if config.network.dueling is True:
        raise InputError(f"network.dueling splits Q-values, and {name} has none. Set network.dueling=false.")
