"""Steps a second on a GPU beside Stable-Baselines3 on the same GPU: the last part of `make gpu-check`."""

import argparse
from dataclasses import replace

import torch

from benchmarks import contenders
from benchmarks.workloads import ATARI, SMALL

WORKLOADS = {"CartPole, MLP 64-64": replace(SMALL, steps=4096), "Breakout, Nature network": replace(ATARI, steps=2048)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    print("On", torch.cuda.get_device_name(device) if device.startswith("cuda") else device)
    for title, workload in WORKLOADS.items():
        brief = replace(workload, steps=workload.warm_up + 64)  # so that no library's first calls are timed
        contenders.stable_baselines3(brief, 1, device)
        peer = workload.steps / contenders.stable_baselines3(workload, 1, device)[0]
        print(f"\n{title}: steps/s\n  {'Stable-Baselines3':40} {peer:8,.0f}")
        for options in ("", "overlap=true", "amp=true", "device=cpu"):
            contenders.dqn_runner(brief, f"device={device} {options}")
            rate = workload.steps / contenders.dqn_runner(workload, f"device={device} {options}")[0]
            print(f"  {f'dqn-runner {options}':40} {rate:8,.0f} {rate / peer:6.2f}x", flush=True)


if __name__ == "__main__":
    main()
