"""The device, the threads and the arithmetic that a run uses on this machine."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from dqn_runner.config.schema import Config
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError, caution
from dqn_runner.networks.convolutions import SCREEN
from dqn_runner.networks.network import Network
from dqn_runner.system.resources import cores

MOST_THREADS = 8  # batches this small gain nothing from more
SMALL_UPDATE = 20_000_000  # weights times the batch size

_INSTALL = "To use the GPU, install the build of PyTorch that suits its card and its driver: see pytorch.org."


def pick_device(name: str, spec: Spec) -> torch.device:
    if name == "auto":
        if (fault := _cuda_fault()) is None:
            return torch.device("cuda")
        if _has_nvidia_gpu() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
            caution(f"This machine has an NVIDIA GPU, but {fault}. The run uses the CPU. {_INSTALL}")
        images = any(field.kind == "image" for field in spec.fields)
        return torch.device("mps" if images and torch.backends.mps.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (fault := _cuda_fault(device.index or 0)):
        advice = f" {_INSTALL}" if _has_nvidia_gpu() and not device.index else ""
        raise InputError(f"device={name}, but {fault}. Use device=auto or device=cpu.{advice}")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("device=mps, but PyTorch sees no Apple GPU. Use device=auto or device=cpu.")
    return device


def _cuda_fault(index: int = 0) -> str | None:
    """On a card that is too old for its build, PyTorch finds the device and fails at the first kernel."""
    build = f"PyTorch {torch.__version__}" + (f", built for CUDA {torch.version.cuda}," if torch.version.cuda else "")
    if index >= (count := torch.cuda.device_count() if torch.cuda.is_available() else 0):
        return f"{build} sees {count} CUDA device(s)"
    try:
        torch.ones(1, device=f"cuda:{index}").add_(1).item()
    except RuntimeError as error:
        return f"{build} cannot run on it ({str(error).splitlines()[0]})"
    return None


def _has_nvidia_gpu() -> bool:
    """The second name is WSL's."""
    return any(Path("/dev").glob("nvidia[0-9]*")) or Path("/usr/lib/wsl/lib/libcuda.so").exists()


def has_screens(spec: Spec) -> bool:
    return any(field.kind == "image" and min(field.shape[1:]) >= SCREEN for field in spec.fields)


def cpu_is_likely_faster(config: Config, spec: Spec, network: Network) -> bool:
    """A GPU spends longer on being handed a small update than the kernels do on making it. The limit is an estimate."""
    small = sum(parameter.numel() for parameter in network.parameters()) * config.agent.batch_size <= SMALL_UPDATE
    return small and not has_screens(spec) and network.core is None and config.compile is not False


def pick_threads(config: Config, spec: Spec, device: torch.device) -> int:
    """Only a CPU's convolutions on screens repay a second thread, unless it is asked to step the envs."""
    if config.threads != "auto":
        return config.threads
    if device.type == "cuda":
        return 1
    most = MOST_THREADS if has_screens(spec) else 2 if config.overlap is True else 1
    return min(cores(), psutil.cpu_count(logical=False) or most, most)


def use_amp(setting: bool | str, device: torch.device) -> bool:
    """`auto` asks for bfloat16 in hardware: emulated, it is slower than float32."""
    if setting != "auto":
        return bool(setting)
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def with_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def configured(
    device: torch.device, threads: int, deterministic: bool, fixed_shapes: bool = True, screens: bool = False
) -> Iterator[None]:
    """Set the process up for a run, and put the settings back afterwards.

    PyTorch's convolutions multiply in TF32 on CUDA. On `screens` they come first, so the dense layers may do so too.
    """
    _keep_freed_memory()
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.benchmark, torch.are_deterministic_algorithms_enabled()
    strict = deterministic and device.type == "cuda"
    rounds = screens and device.type == "cuda" and matmul.fp32_precision != "tf32"
    if rounds:
        matmul.allow_tf32 = True  # torch.compile still reads this older name
    if device.type == "cuda":
        if strict:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        cudnn.benchmark = fixed_shapes and not deterministic  # it tunes again for each new shape
        torch.cuda.set_device(device.index or 0)
    try:
        with with_threads(threads):
            yield
    finally:
        cudnn.benchmark = before[0]
        if rounds:
            matmul.allow_tf32 = False
        if strict:
            torch.use_deterministic_algorithms(before[1])


def _keep_freed_memory() -> None:
    """glibc hands large freed blocks back to the system, and each update would then fault its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
