"""The device, the threads and the arithmetic that a run uses on this machine."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from dqn_runner.config.schema import Config
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError
from dqn_runner.networks.convolutions import SCREEN
from dqn_runner.system.resources import cores

MOST_THREADS = 8  # batches this small gain nothing from more


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device={name}, but PyTorch {torch.__version__} sees {torch.cuda.device_count()} CUDA device(s). "
            "Use device=auto or device=cpu."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("device=mps, but PyTorch sees no Apple GPU. Use device=auto or device=cpu.")
    return device


def pick_threads(config: Config, spec: Spec) -> int:
    """Only convolutions on screens repay a second thread."""
    if config.threads != "auto":
        return config.threads
    if not any(field.kind == "image" and min(field.shape[1:]) >= SCREEN for field in spec.fields):
        return 1
    return min(cores(), psutil.cpu_count(logical=False) or MOST_THREADS, MOST_THREADS)


def use_amp(setting: bool | str, device: torch.device) -> bool:
    """`auto` asks for bfloat16 in hardware: emulated, it is slower than float32."""
    if setting != "auto":
        return bool(setting)
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def configured(device: torch.device, threads: int, deterministic: bool) -> Iterator[None]:
    """Set the process up for a run, and put the settings back afterwards."""
    _keep_freed_memory()
    cudnn = torch.backends.cudnn
    before = torch.get_num_threads(), cudnn.benchmark, torch.are_deterministic_algorithms_enabled()
    strict = deterministic and device.type == "cuda"
    if device.type == "cuda":
        if strict:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        cudnn.benchmark = not deterministic
        torch.cuda.set_device(device.index or 0)
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before[0])
        cudnn.benchmark = before[1]
        if strict:
            torch.use_deterministic_algorithms(before[2])


def _keep_freed_memory() -> None:
    """glibc hands large freed blocks back to the system, and each update would then fault its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
