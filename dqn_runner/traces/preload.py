"""`buffer.preload`: filling a new run's replay from traces."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from dqn_runner.config.schema import Config
from dqn_runner.envs.spec import Spec
from dqn_runner.envs.timesteps import Slot, TimeSteps
from dqn_runner.errors import InputError
from dqn_runner.replay.buffer import Replay
from dqn_runner.traces.episodes import Episodes, Played
from dqn_runner.traces.layout import OBSERVATIONS
from dqn_runner.traces.sources import read_traces

_CORE = {OBSERVATIONS, "actions", "rewards", "terminations"}


def preload(config: Config, spec: Spec, replay: Replay) -> str:
    """Add every episode, each to the emptiest ring, and leave none open. Returns one line for the user."""
    source, store = str(config.buffer.preload), replay.store
    found = steps = episodes = 0
    first = store.num_envs - replay.demo_rings if replay.demo_rings else 0
    strays, arrays = [], TimeSteps(spec, store.num_envs)
    record = replay.recorder(arrays, np.ones(store.num_envs, bool), demo=True)  # no action here is the policy's
    for trace in read_traces(source):
        if not _CORE & trace.arrays.keys() and Path(source).is_dir():
            strays.append(Path(trace.origin).name)
            continue
        reader = Episodes(trace, config, spec)
        found += reader.steps
        for episode in reader:
            _add_episode(record, arrays, first + int(np.argmin(store.written[first:])), episode)
            steps, episodes = steps + len(episode.actions), episodes + 1
    if not steps:
        raise InputError(
            f"buffer.preload={source} holds no usable step. A trace needs observations, actions, rewards and "
            "terminations, and T steps come with T+1 observations."
        )

    notes = [f"Preloaded {steps:,} steps in {episodes:,} episode(s) from {source}."]
    if config.env.train_wrappers:
        notes.append("Their rewards are used as recorded, without env.train_wrappers.")
    if config.env.keep_info:
        notes.append("A trace has no info, so their values for env.keep_info are 0.")
    if found > steps:
        notes.append(f"Left out {found - steps:,} last step(s) whose next observation is missing.")
    if strays:
        notes.append(f"Skipped {len(strays)} file(s) with no trace, such as {strays[0]}.")
    if first and (needed := max(store.written) + replay.layout.behind) >= store.size:
        raise InputError(
            f"The demonstrations in {source} are kept for good, and buffer.capacity={config.buffer.capacity} has no "
            f"room for them. Set it to {(needed + 1) * first} or more."
        )
    if max(store.written) > store.size:
        notes.append(
            f"They do not fit in buffer.capacity={config.buffer.capacity}, so the oldest were overwritten; "
            f"{(max(store.written) + replay.layout.behind) * store.num_envs} would hold them all."
        )
    return " ".join(notes)


def _add_episode(record: Callable[[], None], steps: TimeSteps, env: int, played: Played) -> None:
    """Play it into one env's ring, while the others rest."""
    slot = Slot(steps, env)
    slot.begin(played.frames[0])
    record()
    for t, (action, reward, terminal) in enumerate(
        zip(played.actions, played.rewards, played.terminals, strict=True), 1
    ):
        over = t == len(played.actions)
        steps.actions[env], steps.episodes = action, {env: played.episode} if over else {}
        (slot.end if over else slot.move)(played.frames[t], reward, terminal)
        record()
    slot.rest()
    steps.episodes = {}
