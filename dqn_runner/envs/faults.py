"""Saying where a single env failed, and why."""

import inspect
from contextlib import suppress

import gymnasium as gym

from dqn_runner.config.schema import EnvConfig
from dqn_runner.errors import InputError, RunError, RunnerError, brief

OLD_API = "It follows the old gym interface, with {}. Set env.legacy=true."


def failure(error: BaseException, env: gym.Env, cfg: EnvConfig, index: int, episode: int, step: int) -> RunnerError:
    """Step 0 is the reset."""
    first = episode == 0 and step <= 1 and not cfg.legacy
    if first and isinstance(error, TypeError | ValueError) and (sign := _sign_of_old_api(env.unwrapped, step)):
        error = InputError(OLD_API.format(sign))
    if isinstance(error, InputError) and episode == step == 0:
        return InputError(f"{cfg.id}: {error}")
    moment = f"step {step}" if step else "the reset"
    cause = f"It called sys.exit({error.code!r})." if isinstance(error, SystemExit) else brief(error)
    return RunError(f"Env {index} ({cfg.id}) failed at {moment} of its episode {episode + 1}. {cause}")


def _sign_of_old_api(base: gym.Env, step: int) -> str | None:
    """The run is over, so the env may be asked once more."""
    if not step:
        parameters = inspect.signature(base.reset).parameters.values()
        seeded = any(each.name == "seed" or each.kind is each.VAR_KEYWORD for each in parameters)
        return None if seeded else "a reset that takes no seed"
    with suppress(Exception):
        if len(base.step(base.action_space.sample())) == 4:
            return "a step that returns four values"
    return None
