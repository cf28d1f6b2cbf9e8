"""From an agent's config to its class, its settings and an instance."""

import importlib
import inspect
from collections.abc import Iterator

from dqn_runner.base.agent import Agent
from dqn_runner.config import builtin
from dqn_runner.config.schema import AgentConfig
from dqn_runner.config.secrets import revealed
from dqn_runner.config.validation import typed_agent
from dqn_runner.errors import BadKey, InputError, did_you_mean
from dqn_runner.system.targets import cannot_build, locate

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def builtin_class(option: str) -> type[Agent]:
    """`agent=NAME` is the class of that name, in any case, in `agents/NAME.py`."""
    module = importlib.import_module(f"dqn_runner.agents.{option}")
    return next(value for name, value in vars(module).items() if name.lower() == option and isinstance(value, type))


def user_class(target: str) -> type[Agent]:
    kind = locate(target, "agent._target_")
    if not (isinstance(kind, type) and issubclass(kind, Agent)):
        raise InputError(f"agent._target_={target} must subclass dqn_runner.extend.Agent, or one such as DQN.")
    return kind


def agent_class(config: AgentConfig) -> type[Agent]:
    return builtin_class(config.name) if config.target is None else user_class(config.target)


def nearest_option(kind: type[Agent]) -> str | None:
    """The built-in agent that a class is, or most nearly derives from."""
    options = {builtin_class(option): option for option in builtin.options("agent")}
    return next((options[parent] for parent in kind.__mro__ if parent in options), None)


def constructor_arguments(kind: type[Agent]) -> tuple[dict[str, inspect.Parameter], bool]:
    """Those after the config, and whether it takes any other. Behind `**kwargs`, its parents' count too."""
    signatures = list(_signatures(kind))
    takes_any = [any(each.kind is each.VAR_KEYWORD for each in signature) for signature in signatures]
    reached = signatures[: takes_any.index(False) + 1]
    named = {each.name: each for signature in reversed(reached) for each in signature if each.kind in _BY_NAME}
    return named, takes_any[0]


def _signatures(kind: type[Agent]) -> Iterator[list[inspect.Parameter]]:
    for parent in kind.__mro__[:-1]:
        if "__init__" in vars(parent):
            parameters = list(inspect.signature(vars(parent)["__init__"]).parameters.values())[1:]
            yield parameters[1:] if parameters and parameters[0].kind in _BY_NAME else parameters


def make_agent(config: AgentConfig) -> Agent:
    kind, config = agent_class(config), config.model_copy(update=revealed(config.arguments))
    named, takes_any = constructor_arguments(kind)
    settings = typed_agent(kind.Settings, config)
    given = settings.model_dump(by_alias=True, exclude={"name", "target"}, exclude_unset=True)
    arguments = {name: value for name, value in given.items() if name in named}
    of_option = builtin.declared("agent", config.name) if config.name in builtin.options("agent") else {}
    for name, value in settings.arguments.items():
        if name in named or name in of_option:
            continue
        if takes_any:
            arguments[name] = value
        else:
            hint = did_you_mean(name, [*named, *kind.Settings.model_fields])
            raise BadKey(
                f"agent.{name}",
                f"{config.target} has no setting or argument '{name}'.{hint} Leave agent.{name} out, or add it to the "
                "class's constructor.",
            )
    try:
        return kind(settings, **arguments)
    except Exception as error:
        raise cannot_build(
            "agent._target_", str(config.target), error, "the agent's config and its own keys"
        ) from error
