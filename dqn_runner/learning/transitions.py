"""A batch as a loss sees it. Each network runs when its outputs are first read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dqn_runner.base.batch import Inputs, Transitions, Window
from dqn_runner.envs.spec import ACTION_MASK
from dqn_runner.errors import RunError, did_you_mean
from dqn_runner.networks.network import Network
from dqn_runner.replay.batch import EXTRAS, WINDOW, WINDOW_OBS, Batch, Grid, under
from dqn_runner.replay.extras import IS_DEMO

_COMPUTED = (
    "outputs",
    "target_outputs",
    "next_outputs",
    "next_choice",
    "obs",
    "next_obs",
    "window",
    "extras",
    "latent",
)


@dataclass(frozen=True)
class Networks:
    online: Network
    target: Network
    double: bool  # the online network chooses the next action
    amp: bool
    device: torch.device
    agent_name: str

    @contextmanager
    def running(self, gradient: bool) -> Iterator[None]:
        """The loss's own `no_grad` must not decide what a field holds for whoever reads it next."""
        autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=self.amp, cache_enabled=False)
        with autocast, torch.set_grad_enabled(gradient):
            yield


class Steps(Transitions):
    """Single steps. The batch's observations are theirs, and then those that they bootstrap from."""

    _latent: Tensor | None = None

    def __init__(self, networks: Networks, batch: Batch[Tensor], step: Tensor) -> None:
        self._networks, self._batch, self.step = networks, batch, step
        self.actions, self.returns, self.discounts = batch.actions.long(), batch.returns, batch.discounts
        self._now, self._next = self._places()
        mask = batch.obs.get(ACTION_MASK)
        self.mask, self.next_mask = (None, None) if mask is None else (mask[self._now, 0], mask[self._next, 0])

    def __getattr__(self, name: str) -> Any:
        """`functools.cached_property` would do, but `torch.compile` cannot trace its lock."""
        if name not in _COMPUTED:
            raise AttributeError(f"a batch has no field '{name}'.{did_you_mean(name, Transitions.__annotations__)}")
        value = getattr(self, f"_compute_{name}")()
        setattr(self, name, value)
        return value

    def _has_own_choice(self) -> bool:
        return self._networks.double

    def _places(self) -> tuple[Any, Any]:
        return slice(len(self.actions)), slice(len(self.actions), None)

    def _stored(self, places: Any) -> dict[str, Tensor]:
        return {name: x[places] for name, x in self._batch.obs.items()}

    def _run(self, network: Network, next: bool, gradient: bool = False) -> Tensor:
        with self._networks.running(gradient):
            latent = network.encoder(self._stored(self._next if next else self._now))
            self._latent = latent if gradient else self._latent
            return network.on_latent(latent)

    def _compute_outputs(self) -> Tensor:
        return self._run(self._networks.online, next=False, gradient=True)

    def _compute_latent(self) -> Tensor:
        """The pass for `outputs` may leave it behind."""
        self.outputs  # noqa: B018
        found = self._latent
        return self._call("latent", self._networks.online.encoder.on_inputs, self.obs, True) if found is None else found

    def _compute_target_outputs(self) -> Tensor:
        return self._run(self._networks.target, next=False)

    def _compute_next_outputs(self) -> Tensor:
        return self._run(self._networks.target, next=True)

    def _compute_next_choice(self) -> Tensor:
        return self._run(self._networks.online, next=True) if self._networks.double else self.next_outputs

    def _compute_obs(self) -> Inputs:
        return self._networks.online.encoder.as_inputs(self._stored(self._now))

    def _compute_next_obs(self) -> Inputs:
        return self._networks.online.encoder.as_inputs(self._stored(self._next))

    def _columns(self, prefix: str) -> dict[str, Tensor]:
        return under(prefix, self._batch.columns)

    def _compute_extras(self) -> "_Extras":
        return _Extras({IS_DEMO: torch.zeros_like(self.actions, dtype=torch.bool)} | self._columns(EXTRAS))

    def _compute_window(self) -> Window:
        if not (steps := self._columns(WINDOW)):
            raise RunError(
                f"{self._networks.agent_name} reads batch.window, so it must set lookahead to a number of steps."
            )
        stored, shape = (
            {name: x.flatten(0, 1) for name, x in self._columns(WINDOW_OBS).items()},
            (len(self.actions), -1),
        )
        obs = self._networks.online.encoder.as_inputs(stored)
        obs = (
            {name: x.unflatten(0, shape) for name, x in obs.items()}
            if isinstance(obs, dict)
            else obs.unflatten(0, shape)
        )
        return Window(obs, steps["actions"].long(), steps["rewards"], steps["valid"])

    def online_network(self, inputs: Inputs) -> Tensor:  # type: ignore[override]
        return self._call("online_network", self._networks.online.on_inputs, inputs, torch.is_grad_enabled())

    def target_network(self, inputs: Inputs) -> Tensor:  # type: ignore[override]
        return self._call("target_network", self._networks.target.on_inputs, inputs, False)

    def online_features(self, inputs: Inputs) -> Tensor:  # type: ignore[override]
        return self._call("online_features", self._networks.online.features_of, inputs, torch.is_grad_enabled())

    def target_features(self, inputs: Inputs) -> Tensor:  # type: ignore[override]
        return self._call("target_features", self._networks.target.features_of, inputs, False)

    def target_latent(self, inputs: Inputs) -> Tensor:  # type: ignore[override]
        return self._call("target_latent", self._networks.target.encoder.on_inputs, inputs, False)

    def online_projection(self, latent: Tensor) -> Tensor:  # type: ignore[override]
        return self._call("online_projection", self._networks.online.projection, latent, torch.is_grad_enabled())

    def target_projection(self, latent: Tensor) -> Tensor:  # type: ignore[override]
        return self._call("target_projection", self._networks.target.projection, latent, False)

    def _call(self, name: str, network: Callable[[Any], Tensor], inputs: Inputs, gradient: bool) -> Tensor:
        with self._networks.running(gradient):
            return network(inputs)


class _Extras(dict[str, Tensor]):
    def __missing__(self, name: str) -> Tensor:
        raise LookupError(f"batch.extras has {', '.join(self)}. Add '{name}' to env.keep_info, or to step_extras")


class SequenceSteps(Steps):
    """The steps of sequences. A network is unrolled once, and serves both ends of each step."""

    def _places(self) -> tuple[Any, Any]:
        assert self._batch.sequences is not None
        self._sequences = sequences = self._batch.sequences
        self._unrolled: dict[Network, Tensor] = {}
        first = sequences.burning.numel() if isinstance(sequences, Grid) else int(sequences.burn_in.sum())
        return first + sequences.now, first + sequences.next

    def _run(self, network: Network, next: bool, gradient: bool = False) -> Tensor:
        sequences = self._sequences
        if network not in self._unrolled:
            with self._networks.running(network is self._networks.online):
                if isinstance(sequences, Grid):
                    self._unrolled[network] = network.unroll_grid(self._batch.obs, *sequences[:2])
                else:
                    self._unrolled[network] = network.unroll(self._batch.obs, *sequences[:3])
        with torch.set_grad_enabled(gradient):
            return self._unrolled[network].index_select(0, sequences.next if next else sequences.now)

    def _call(self, name: str, network: Callable[[Any], Tensor], inputs: Inputs, gradient: bool) -> Tensor:
        raise RunError(
            f"{self._networks.agent_name} calls batch.{name}, but with buffer=recurrent an observation has no outputs "
            "apart from its sequence. Leave recurrent out, and try env.frame_stack."
        )
