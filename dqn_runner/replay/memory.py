"""Whether a replay fits in this machine."""

from dqn_runner.config.schema import BufferConfig, Config
from dqn_runner.envs.spec import Frame, Spec
from dqn_runner.errors import InputError, as_argument
from dqn_runner.replay.buffer import Layout
from dqn_runner.replay.columns import Compressed
from dqn_runner.replay.hindsight import Hindsight
from dqn_runner.replay.samplers import Prioritized, Uniform
from dqn_runner.replay.store import STEP_BYTES
from dqn_runner.system.resources import available_bytes

_BLOB_OVERHEAD = 56  # a Python bytes object and the pointer to it
_OUTPUT_BYTES = 4 * 3  # the online network's, the target's, and their gradient
_MOST_ROWS = 2**31 - 1  # rows are numbered in 32 bits


def row_bytes(config: BufferConfig, spec: Spec, example: Frame, state_size: int) -> float:
    """What one stored observation costs. Compressed frames are taken to shrink as much as `example` does."""
    total: float = STEP_BYTES + (Prioritized if config.prioritized else Uniform).ROW_BYTES
    for field in spec.fields:
        if config.compressed and field.nbytes >= Compressed.WORTHWHILE:
            total += len(Compressed.pack(example[field.name].tobytes())) + _BLOB_OVERHEAD
        else:
            total += field.nbytes
    if config.her or config.learned_her:
        total += Hindsight.ROW_BYTES
    if config.recurrent:
        total += (4 * state_size + _BLOB_OVERHEAD) / Layout.of(config, spec).stride
    return total


def check_batch(config: Config, spec: Spec, rollouts: bool, outputs: int, lookahead: int) -> None:
    """Refuse a batch whose observations and outputs alone would not fit in memory. A step has so many `outputs`."""
    buffer = config.buffer
    if rollouts:
        steps, keys = config.num_envs * buffer.n_step, "num_envs or buffer.n_step"
    else:
        steps = config.agent.batch_size * (buffer.sequence.length if buffer.recurrent else 1)
        keys = "agent.batch_size" + " or buffer.sequence.length" * buffer.recurrent
    window = buffer.n_step * 13 if rollouts else 13 * Layout.of(buffer, spec).ahead * config.agent.batch_size / steps
    needed = steps * (
        window + _OUTPUT_BYTES * outputs + (2 + lookahead) * sum(field.stack * field.nbytes for field in spec.fields)
    )
    if needed > 1e8 and needed > (free := available_bytes()):
        raise InputError(f"One batch needs {needed / 1e9:,.1f} GB, and {free / 1e9:.1f} GB is free. Lower {keys}.")


def check_capacity(run: Config, spec: Spec, per_row: float, copies: int = 1, lookahead: int = 0) -> None:
    """Refuse a replay that is too small to read from, or of which `copies` would not fit in memory."""
    config, num_envs = run.buffer, run.num_envs
    smallest = Layout.of(config, spec, lookahead).smallest_ring * num_envs
    if config.capacity < smallest:
        raise InputError(
            f"buffer.capacity={config.capacity} cannot hold one window for each of {num_envs} env(s). "
            f"Set it to {smallest} or more."
        )
    needed, free = config.capacity * per_row * copies, available_bytes()
    if needed > 0.95 * free or config.capacity > _MOST_ROWS:
        fits = int(float(f"{min(0.8 * free / (per_row * copies), 2e9):.2g}"))
        compress = "" if config.compressed or per_row < 1000 else ", or add compressed to the buffer list"
        fix = f"Set buffer.capacity={fits} or less{compress}."
        if run.resume:
            anew = f"{as_argument('init_from', run.resume)} buffer.capacity={fits}"
            fix = f"A resume keeps its capacity. Free some memory, or start a new run with {anew}"
        raise InputError(
            f"The replay needs {needed / 1e9:,.1f} GB at buffer.capacity={config.capacity}, but "
            f"{free / 1e9:.1f} GB of memory is free. {fix}"
        )
