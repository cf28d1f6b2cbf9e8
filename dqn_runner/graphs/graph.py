"""A function of tensors as a CUDA graph, which is used only once a replay has been seen to do what the function does.

A replay repeats the recorded kernels on the recorded addresses, and runs no Python. So all that varies comes in through
the inbox, the numbers that a `Stream` draws among it: they are the same with graphs as without.
"""

import gc
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.stream import Stream, drawing_from, to_device
from dqn_runner.errors import RunnerError, brief, caution
from dqn_runner.graphs.inbox import Inbox
from dqn_runner.graphs.trial import Trial

Arrays = Mapping[str, np.ndarray]
Results = Mapping[str, Any]
Work = Callable[[Mapping[str, Tensor]], Results]

MOST_SHAPES = 8  # of inputs; each has a graph, with memory of its own
PLAIN_CALLS = 3  # libraries set themselves up in the first, and the last is what the replay is held against
STEP_TOLERANCE = 0.1  # Adam makes a whole step of a gradient that is nothing but rounding


class Unsound(Exception):
    """Its message says why, as the end of a sentence."""


class _Draw(NamedTuple):
    stream: Stream
    method: str
    shape: Sequence[int]


class _Captured(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    inbox: Inbox
    draws: list[_Draw]
    results: Results

    def replay(self, arrays: Arrays) -> Results:
        self.inbox.send({**arrays, **_drawn(self.draws)})
        self.graph.replay()
        return self.results


class Graph:
    def __init__(
        self, what: str, work: Work, device: torch.device, trial: Callable[[], Trial], tolerance: float
    ) -> None:
        """`tolerance` is how far a replay's results may be from the plain ones, as a share of their norm."""
        self._what, self._work, self._device, self._trial, self._tolerance = what, work, device, trial, tolerance
        self._captured: dict[tuple[Any, ...], _Captured] = {}
        self.failed = False

    def __call__(self, arrays: Arrays) -> Results | None:
        """The results, which the next call writes over. None if nothing was done, and the caller must do it."""
        key = tuple((name, array.shape) for name, array in arrays.items())
        if key not in self._captured and not self.failed and len(self._captured) < MOST_SHAPES:
            self._try_to_capture(key, arrays)
        return self._captured[key].replay(arrays) if key in self._captured else None

    def _try_to_capture(self, key: tuple[Any, ...], arrays: Arrays) -> None:
        trial = self._trial()
        try:
            self._captured[key] = self._capture(arrays, trial)
        except RunnerError:
            raise
        except Exception as error:
            self.failed, self._captured = True, {}
            trial.undo_python()
            why = str(error) if isinstance(error, Unsound) else f"its capture failed ({brief(error)[:300]})"
            caution(f"{self._what} cannot be a CUDA graph: {why}. It goes on in plain PyTorch, which is slower.")
        finally:
            trial.undo()

    def _capture(self, arrays: Arrays, trial: Trial) -> _Captured:
        with _on_a_side_stream():
            for call in range(1, PLAIN_CALLS + 1):
                trial.undo()
                draws, results = self._plain(arrays, strict=call == PLAIN_CALLS)
                if fault := trial.frozen_state():
                    raise Unsound(fault)
            expected = {name: value.clone() if torch.is_tensor(value) else value for name, value in results.items()}
        streams, step = trial.stream_states(), trial.step_of_weights()

        graph, inbox = torch.cuda.CUDAGraph(), Inbox({**arrays, **_drawn(draws)}, self._device)
        fed = (inbox.tensors[f"draw {i}"] for i in range(len(draws)))
        try:
            with drawing_from(lambda *_: next(fed)), _capturing(graph):
                results = self._work({name: inbox.tensors[name] for name in arrays})
        except RuntimeError:
            _end_failed_capture(self._device)
            raise
        captured = _Captured(graph, inbox, draws, results)

        trial.undo()
        found = captured.replay(arrays)
        if trial.stream_states() != streams:
            raise Unsound("it draws from a stream's rng, which a graph would not. Use its uniform or normal")
        for name, value in expected.items():
            if not _agree(value, found.get(name), self._tolerance):
                raise Unsound(f"a replay gave another {name} than the plain call, on the same inputs")
        if not _agree(step, trial.step_of_weights(), STEP_TOLERANCE):
            raise Unsound("a replay moved the weights otherwise than the plain call did, on the same inputs")
        return captured

    def _plain(self, arrays: Arrays, strict: bool) -> tuple[list[_Draw], Results]:
        draws = []

        def note(stream: Stream, method: str, shape: Sequence[int], device: torch.device) -> Tensor:
            if device.type != "cuda":
                raise Unsound("it draws random numbers on the host, which a graph would repeat. Give the draw a device")
            draws.append(_Draw(stream, method, shape))
            return to_device(stream.numbers(method, shape), device)

        tensors = {name: to_device(array, self._device) for name, array in arrays.items()}
        with drawing_from(note), _refusing_waits(strict):
            return draws, self._work(tensors)


def _drawn(draws: Sequence[_Draw]) -> dict[str, np.ndarray]:
    return {f"draw {i}": stream.numbers(method, shape) for i, (stream, method, shape) in enumerate(draws)}


def _agree(expected: Any, found: Any, tolerance: float) -> bool:
    if not (torch.is_tensor(expected) and torch.is_tensor(found)):
        return bool(expected == found)
    expected, found = (each.double().nan_to_num(1e30, 1e30, -1e30) for each in (expected, found))
    return bool((expected - found).norm() <= tolerance * expected.norm())


@contextmanager
def _on_a_side_stream() -> Iterator[None]:
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        main.wait_stream(side)


@contextmanager
def _refusing_waits(strict: bool) -> Iterator[None]:
    """A wait is found here far more gently than by a capture that fails."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error" if strict else before)
    try:
        yield
    except RuntimeError as error:
        if not strict:  # when it is, the same call has just gone well
            raise
        raise Unsound(
            "it waits for the device, as .item(), a branch on a tensor or a copy from the host does"
        ) from error
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _capturing(graph: "torch.cuda.CUDAGraph") -> Iterator[None]:
    """A capture that fails leaves PyTorch on its stream. Garbage that holds another graph must not be freed in one."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, capture_error_mode="thread_local"):
            yield
    finally:
        if collecting:
            gc.enable()


def _end_failed_capture(device: torch.device) -> None:
    """The device's random generator refuses to draw until it has seen a capture through to its end."""
    with suppress(RuntimeError), _capturing(torch.cuda.CUDAGraph()):
        torch.zeros(1, device=device)
