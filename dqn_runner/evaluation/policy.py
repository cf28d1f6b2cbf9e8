"""A trained policy, apart from its training."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from dqn_runner import migrate
from dqn_runner.base.explorer import Explorer
from dqn_runner.build import build_explorer, build_network, build_values
from dqn_runner.config.schema import Config
from dqn_runner.config.secrets import revealed
from dqn_runner.envs import given
from dqn_runner.envs.carrying import WrapperStates
from dqn_runner.envs.codec import Codec
from dqn_runner.envs.make import make_env
from dqn_runner.envs.spec import ACTION_MASK, Observations, Spec
from dqn_runner.envs.timesteps import Slot, TimeSteps
from dqn_runner.errors import InputError
from dqn_runner.evaluation.batches import State, advanced, encoded, kept
from dqn_runner.learning.device import pick_device
from dqn_runner.learning.methods import make_agent
from dqn_runner.learning.schedules import epsilon_schedule
from dqn_runner.learning.values import greedy, mask_of
from dqn_runner.networks.network import Network
from dqn_runner.storage import archive
from dqn_runner.storage.checkpoints import POLICY, Checkpoints
from dqn_runner.storage.folder import find_run
from dqn_runner.system.seeding import stream


class Policy:
    """Greedy, with no noise. It takes observations as the env returns them, and gives actions as the env takes them.

    `act` and `q_values` may both be asked about one observation, in either order: it enters the frame stack and the
    recurrent state once. Asking the same one of them again is the next step.
    """

    def __init__(self, config: Config, spec: Spec, device: torch.device) -> None:
        self.config, self.spec, self.step = config, spec, 0
        self.wrapper_states: Mapping[str, Any] = {}
        self.env_function = given.offered()
        self.agent = make_agent(config.agent)
        with torch.random.fork_rng(devices=[]):
            self.network = build_network(config, spec, self.agent, device).eval()
        self._values = build_values(config, spec, self.agent, self.network)
        self._codec, self._stack = Codec(spec), TimeSteps(spec, 1)
        self._slot, self._rng = Slot(self._stack, 0), stream(config.seed, "predict")
        self.reset()

    def make_env(self, render_mode: str | None = None) -> gym.Env:
        """The run's evaluation env: with `eval.env`, wrappers frozen as this policy knew them, and no aid.

        Of a vector env, it is the first, as an ordinary env.
        """
        with given.offering(self.env_function):
            env = make_env(self.config.eval_env, render_mode)
        options = self.config.eval_env.reset_options
        WrapperStates(env, options).load(self.wrapper_states, frozen=True)
        if options:
            env.reset = partial(env.reset, options=revealed(options))  # type: ignore[method-assign]
        return env

    def reset(self) -> None:
        """Call it at each episode's start."""
        self._state = np.zeros((1, self.network.state_size), np.float32)
        self._started = False
        self._unpaired: str | None = None  # the method that took the latest step, until the other is asked about it
        self._latest = np.zeros(0)

    def act(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        """The best action. With `env.action_mask`, pass the env's `info` too, and only allowed actions are chosen."""
        mask = self.spec.field(ACTION_MASK)
        if info is None and mask is not None and not mask.path:
            warnings.warn("Without info, the action mask is not obeyed. Call policy.act(obs, info).", stacklevel=2)
        values = self._see(obs, info, "act")
        return self._codec.action(greedy(values[None], mask_of(self._stack.obs)).item())

    def q_values(self, obs: Any) -> np.ndarray:
        """One value for each action; for A2C, its logits."""
        return self._see(obs, None, "q_values").copy()

    def predict(
        self, obs: Any, state: State | None = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, State | None]:
        """Actions for a batch of observations, or for one, as a Stable-Baselines3 model gives them.

        It keeps nothing: the frame stack and the recurrent state travel in `state`, and start afresh where
        `episode_start` is set. Without `deterministic`, it explores as training last did.
        """
        spec, rng = self.spec, self._rng
        if (mask := spec.field(ACTION_MASK)) is not None and not mask.path:
            warnings.warn("The action mask is in info, so predict cannot obey it. Use policy.act.", stacklevel=2)
        frames, alone = encoded(self._codec, obs)
        stacks, core = advanced(spec, self.network.state_size, frames, state, episode_start)
        values, allowed = self.step_values(stacks, core), mask_of(stacks)
        if deterministic:
            actions = greedy(values, allowed)
        else:
            actions = self._explorer.act(values, allowed, self.step // self.config.distributed.workers, rng)
        chosen = [self._codec.action(action) for action in actions.tolist()]
        return chosen[0] if alone else np.array(chosen), kept(spec, stacks, core)

    @cached_property
    def _explorer(self) -> Explorer:
        return build_explorer(self.config, self.agent, epsilon_schedule(self.config.exploration, self.spec.is_finite))

    def step_values(self, stacked: Observations, state: np.ndarray) -> np.ndarray:
        """Take one step on observations that are already encoded and stacked, as a pool's are."""
        return self._values(stacked, state)

    def _see(self, obs: Any, info: Mapping[str, Any] | None, method: str) -> np.ndarray:
        frame, stack = self._codec.encode(obs, info, last=True), self._stack
        if self._unpaired not in (None, method) and all(
            np.array_equal(frame[field.name], stack.obs[field.name][0, -1]) for field in self.spec.inputs
        ):
            self._unpaired = None
            if ACTION_MASK in frame:
                stack.obs[ACTION_MASK][0] = frame[ACTION_MASK]
        else:
            (self._slot.move if self._started else self._slot.begin)(frame)
            self._started, self._unpaired, self._latest = True, method, self.step_values(stack.obs, self._state)[0]
        return self._latest


def load_policy(
    run: str | Path, best: bool = False, device: str = "cpu", *, env: given.EnvFunction | None = None
) -> Policy:
    """The newest policy of a run, or its best. `run` may also name a checkpoint or a snapshot in it.

    `env` is the function that `train` was given, for `make_env`.
    """
    config, saved = read_policy(run, best, warnings.warn)
    given.check_expected(config.env, env)
    with given.offering(env):
        return restore_policy(config, saved, pick_device(device, Spec.from_dict(saved["spec"])), str(run))


def restore_policy(config: Config, saved: Mapping[str, Any], device: torch.device, source: str) -> Policy:
    policy = Policy(config, Spec.from_dict(saved["spec"]), device)
    load_weights(policy.network, saved, source)
    policy.step, policy.wrapper_states = saved["step"], saved.get("wrappers", {})
    return policy


def read_policy(run: str | Path, best: bool, notify: Callable[[str], None]) -> tuple[Config, dict[str, Any]]:
    folder, named = find_run(run)
    config, checkpoints = folder.read_config(), Checkpoints(folder.checkpoints)
    if best and not checkpoints.best.exists():
        raise InputError(f"{folder.path} has no best policy, as it has had no evaluation. Use its newest one.")
    faults = []
    for path in [checkpoints.best] if best else [named] if named else checkpoints.newest_first():
        try:
            saved = checkpoints.read_policy(path) if path.is_dir() else archive.read(path)
        except (archive.Damaged, FileNotFoundError) as fault:
            if not (best or named or os.path.lexists(path)):  # a live run has replaced it with a newer one
                return read_policy(run, best, notify)
            faults.append(fault)
            continue
        if "weights" not in saved:
            raise InputError(f"{path} holds no policy. Give the run's folder, a checkpoint's, or its {POLICY}.")
        if faults:
            notify(f"{faults[0]} Using the checkpoint before it, {path.name}.")
        return config, saved
    if faults:
        raise InputError(f"{faults[0]} Restore it from a copy, or use another of the run's checkpoints.")
    raise InputError(f"{folder.path} has no checkpoint. Wait for its first, or continue it: {folder.resume_command()}")


def load_weights(network: Network, saved: Mapping[str, Any], source: str) -> None:
    both = (state := network.state_dict()), migrate.weights(saved["weights"], state)
    own, theirs = ({name: tuple(tensor.shape) for name, tensor in each.items()} for each in both)
    if name := next((name for name in {**own, **theirs} if own.get(name) != theirs.get(name)), None):
        raise InputError(
            f"The weights of {source} do not fit this network: {name} is {theirs.get(name, 'absent')} there and "
            f"{own.get(name, 'absent')} here. Use the same network, agent and exploration, "
            "and an env with the same spaces."
        )
    network.load_state_dict(saved["weights"])
