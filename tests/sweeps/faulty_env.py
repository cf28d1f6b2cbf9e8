"""CartPole, with a fault that strikes at step 250. The sweep tests copy this file into their working folder."""

import os
import signal
import time
from pathlib import Path

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class Faulty(CartPoleEnv):
    """`fault="crawl"` slows to a crawl while a file named `crawl` exists, so that a test can catch it in mid-run."""

    def __init__(self, fault="none", render_mode=None):
        super().__init__()
        self.fault = fault
        self.steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 250:
            Path(f"{self.fault}-{os.getpid()}.seen").write_text(os.environ.get("DQN_RUNNER_CORES", ""))
            if self.fault == "raise":
                raise RuntimeError("the [bold]pole[/] snapped")
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
        if self.steps >= 250 and self.fault == "crawl" and Path("crawl").exists():
            time.sleep(0.5)
        return super().step(action)


gymnasium.register("Faulty-v0", Faulty, max_episode_steps=50)


class StopEarly:
    def on_metrics(self, run, metrics):
        if run.step >= 100 * run.config.seed:
            run.stop()
