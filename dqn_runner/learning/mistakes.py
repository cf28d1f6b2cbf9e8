"""Naming the user's class that a fault comes from."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dqn_runner.base.agent import Agent
from dqn_runner.base.stateful import Stateful
from dqn_runner.errors import InputError, OwnClassFailed, RunnerError, caution
from dqn_runner.networks.network import Network
from dqn_runner.storage.metrics import check_own_name
from dqn_runner.system.targets import class_name, is_users

_LIBRARIES = ("dqn_runner.", "torch.")


@contextmanager
def naming_own_classes(kind: type[RunnerError] = OwnClassFailed) -> Iterator[None]:
    """Raise as `kind`, with its class and method, an exception that passed through a user's class."""
    try:
        yield
    except (RunnerError, MemoryError):
        raise
    except Exception as error:
        frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_own(frame.f_locals)]
        written = [(frame, line) for frame, line in frames if not frame.f_globals["__name__"].startswith(_LIBRARIES)]
        if not frames:
            raise
        frame, line = (written or frames)[-1]
        place = f" ({Path(frame.f_code.co_filename).name}, line {line})" if written else ""
        who = f"{class_name(frame.f_locals['self'])}.{frame.f_code.co_name}"
        raise kind(f"{who} raised {type(error).__name__}: {error}{place}") from error


def _is_own(variables: Mapping[str, Any]) -> bool:
    owner = variables.get("self")
    return isinstance(owner, Agent | Stateful | nn.Module) and is_users(owner)


def check_values(agent: Agent, network: Network, num_actions: int) -> None:
    """Refuse values of another shape, which acting would misread."""
    outputs = torch.zeros(2, *agent.head_shape(num_actions), device=network.device)
    attitudes = np.full(2, agent.draw_attitude(np.random.default_rng(0)), float)
    for method, arguments in (("q_values", ()), ("training_values", (attitudes,))):
        if (found := _shape(getattr(agent, method)(outputs, *arguments))) != (2, num_actions):
            raise InputError(
                f"{class_name(agent)}.{method} gives {found} for outputs of {tuple(outputs.shape)}. "
                f"It must give one value for each action: {(2, num_actions)}."
            )


def checked_loss(result: Any, steps: int, prioritized: bool, agent: str) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """What `Agent.loss` returned, as each step's loss and error, and metrics without a gradient."""
    if not (isinstance(result, tuple | list) and len(result) in (2, 3) and all(map(torch.is_tensor, result[:2]))):
        raise OwnClassFailed(
            f"{agent}.loss must return two tensors, each step's loss and its error, and may add a dict of metrics."
        )
    losses, errors = (x[:, 0] if x.shape == (steps, 1) else x for x in result[:2])
    for what, values in (("losses", losses), ("errors", errors)):
        if values.shape != (steps,):
            message = f"{agent}.loss gives {what} of shape {tuple(values.shape)}, not one for each step: {(steps,)}."
            if prioritized or (values is losses and values.ndim):
                raise OwnClassFailed(f"{message} Look for a mean over the batch, or for shapes that were broadcast.")
            caution(f"{message} That cannot work with buffer=prioritized.")
    metrics = result[2] if len(result) == 3 else {}
    if not isinstance(metrics, Mapping):
        raise OwnClassFailed(
            f"The third value of {agent}.loss must be a dict of scalars by name, not {_shape(metrics)}."
        )
    return losses, errors.detach(), {name: _scalar(name, value, agent) for name, value in metrics.items()}


def checked_actions(result: Any, shape: tuple[int, ...], mask: np.ndarray | None, explorer: object) -> np.ndarray:
    """What `Explorer.act` returned for values of this `shape`."""
    actions, name = np.asarray(result), f"{class_name(explorer)}.act"
    if (
        actions.shape != shape[:1]
        or actions.dtype.kind not in "iu"
        or not ((actions >= 0) & (actions < shape[1])).all()
    ):
        raise OwnClassFailed(
            f"{name} gave {result!r}. It must give {shape[0]} whole number(s) from 0 to {shape[1] - 1}."
        )
    if mask is not None and not mask[np.arange(len(mask)), actions].all():
        raise OwnClassFailed(f"{name} chose an action that the mask does not allow.")
    return actions


def checked_horizon(result: Any, agent: Agent) -> tuple[int, float]:
    n, gamma = result if isinstance(result, tuple | list) and len(result) == 2 else (None, None)
    if not (
        isinstance(n, Real) and isinstance(gamma, Real) and n in range(1, agent.n_step + 1) and 0 <= float(gamma) <= 1
    ):
        raise OwnClassFailed(
            f"{class_name(agent)}.horizon gave {result!r}. It must give a whole n from 1 to buffer.n_step, which is "
            f"{agent.n_step}, and a gamma from 0 to 1."
        )
    return int(float(n)), float(gamma)


def _scalar(name: str, value: Any, agent: str) -> Tensor | float:
    check_own_name(name, f"{agent}.loss")
    if isinstance(value, Tensor) and value.numel() == 1:
        return value.detach().float().reshape(())
    if isinstance(value, Real):
        return float(value)
    raise OwnClassFailed(f"The metric '{name}' of {agent}.loss must be one number, not {_shape(value)}. Give its mean.")


def _shape(value: Any) -> Any:
    return tuple(value.shape) if isinstance(value, Tensor) else f"a {type(value).__name__}"
