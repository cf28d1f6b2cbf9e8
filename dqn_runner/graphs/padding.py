"""Batches of one shape, as a graph needs. The padding repeats real steps, and has no weight."""

import numpy as np

from dqn_runner.replay.batch import Batch, Grid, Sequences
from dqn_runner.replay.buffer import Layout


def padded(batch: Batch[np.ndarray], size: int, layout: Layout) -> Batch[np.ndarray]:
    """With `size` steps, and the same mean of weighted losses."""
    count, sequences = len(batch.actions), batch.sequences
    if sequences is None and count == size:
        return batch
    steps, real = np.arange(size) % count, np.arange(size) < count
    if isinstance(sequences, Sequences):
        places, grid = _as_grid(sequences, steps, layout)
        obs = {name: array.take(places, axis=0) for name, array in batch.obs.items()}
        batch = batch.with_steps(steps)._replace(obs=obs, sequences=grid)
    else:
        batch = batch.select(steps)
    return batch._replace(weights=batch.weights * real * np.float32(size / count), real=real)


def _as_grid(
    sequences: Sequences[np.ndarray], steps: np.ndarray, layout: Layout
) -> tuple[np.ndarray, Grid[np.ndarray]]:
    """The grid, and each of its observations' place among those that lie end to end."""
    state, burn_in, lengths, now, following = sequences
    early, main = np.arange(layout.burn_in), np.arange(layout.ahead + 1)
    burn_in_places = (burn_in.cumsum() - burn_in)[:, None] + np.minimum(early, burn_in[:, None] - 1).clip(min=0)
    main_places = (burn_in.sum() + lengths.cumsum() - lengths)[:, None] + np.minimum(main, lengths[:, None] - 1)
    in_grid = np.flatnonzero(main < lengths[:, None])
    grid = Grid(state, early < burn_in[:, None], in_grid[now[steps]], in_grid[following[steps]])
    return np.concatenate([burn_in_places.ravel(), main_places.ravel()]), grid
