"""The machine that a figure was measured on."""

import platform
import re
from pathlib import Path

import torch

from dqn_runner.analysis.text import counted
from dqn_runner.system.resources import cores


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    gpu = f" and one {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{counted(cores(), 'core')} of {model[1] if model else platform.processor()}{gpu}"
