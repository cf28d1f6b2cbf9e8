"""The last part of `make gpu-check`: steps a second beside Stable-Baselines3, and the time to a human score on Pong."""

import argparse
import json
import tempfile
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from benchmarks import contenders
from benchmarks.workloads import ATARI, SMALL
from dqn_runner import train
from dqn_runner.system.resources import cores

WORKLOADS = {
    "CartPole, MLP 64-64": replace(SMALL, steps=16_384),
    "Breakout, Nature network": replace(ATARI, steps=8192),
}
SLOW_SHARE = 4  # the slow ones run this share of the steps
HUMAN_PONG, GAMES = 14.6, 30


def beside_stable_baselines3(device: str, shorter: int) -> None:
    for title, workload in WORKLOADS.items():
        brief = replace(workload, steps=workload.warm_up + 64)  # so that no library's first calls are timed
        full, short = (replace(brief, steps=brief.steps + workload.steps // (shorter * n)) for n in (1, SLOW_SHARE))
        contenders.stable_baselines3(brief, 1, device)
        peer = short.steps / contenders.stable_baselines3(short, 1, device)[0]
        print(f"\n{title}, one env: steps/s\n  {'Stable-Baselines3':40} {peer:8,.0f}")
        for options, work in {"": full, "compile=false": short, "device=cpu": short}.items():
            contenders.dqn_runner(brief, f"device={device} {options}")
            rate = work.steps / contenders.dqn_runner(work, f"device={device} {options}")[0]
            print(f"  {f'dqn-runner {options}':40} {rate:8,.0f} {rate / peer:6.2f}x", flush=True)


def desktop(game: str, steps: int, device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        typed = f"env={game} preset=desktop total_steps={steps} device={device} eval.episodes=0 run_dir={folder}"
        summary = train(typed.split(), quiet=True)
        waited = time.perf_counter() - started - summary["train_seconds"]
        print(f"\npreset=desktop on {game}, {steps:,} steps, through {summary['backend']}")
        print(f"  {summary['steps_per_second']:,.0f} steps/s with its checkpoints, after {waited:.0f} s of start-up")
        if game == "pong":
            print(f"  The mean of the last {GAMES} training games {human_score(Path(folder))}", flush=True)


def human_score(run: Path) -> str:
    lines, times = (
        map(json.loads, (run / name).read_text().splitlines()) for name in ("metrics.jsonl", "timing.jsonl")
    )
    scores = deque([-21.0] * GAMES, GAMES)
    for line in (line for line in lines if "episode_return" in line):
        scores.append(line["episode_return"])
        if fmean(scores) >= HUMAN_PONG:
            seconds = next((f"{each['train_seconds']:.0f} s" for each in times if each["step"] >= line["step"]), "all")
            return f"passed the human's {HUMAN_PONG} at step {line['step']:,}, after {seconds} of training"
    return f"never passed the human's {HUMAN_PONG}, and ended at {fmean(scores):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shorter", type=int, default=1, help="divide every run's steps by this, to try it out")
    arguments = parser.parse_args()
    device, shorter = arguments.device, arguments.shorter
    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    print(f"On {name}, with {cores()} cores and PyTorch {torch.__version__}")
    beside_stable_baselines3(device, shorter)
    desktop("breakout", 250_000 // shorter, device)
    desktop("pong", 900_000 // shorter, device)


if __name__ == "__main__":
    main()
