"""What the Hydra tests name. They copy this file into their working folder."""

import json
import logging
import os
from pathlib import Path

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.utils import get_original_cwd

log = logging.getLogger(__name__)


class Witness:
    """Writes down what a job can see of Hydra."""

    def on_start(self, run):
        log.info("spoken")
        log.debug("whispered")
        hydra = HydraConfig.get()
        seen = {"cwd": str(Path.cwd()), "original": get_original_cwd(), "output": hydra.runtime.output_dir}
        seen |= {"variable": os.environ.get("COLOUR"), "name": hydra.job.name, "num": hydra.job.get("num")}
        (run.folder / "seen.json").write_text(json.dumps(seen))


class Marks(Callback):
    def __init__(self, file):
        self.file = Path(file)

    def mark(self, text):
        with self.file.open("a") as file:
            print(text, file=file)

    def on_run_start(self, config, **_):
        self.mark("run_start")

    def on_run_end(self, config, **_):
        self.mark("run_end")

    def on_multirun_start(self, config, **_):
        self.mark("multirun_start")

    def on_multirun_end(self, config, **_):
        self.mark("multirun_end")

    def on_job_start(self, config, **_):
        self.mark(f"job_start {config.seed}")

    def on_job_end(self, config, job_return, **_):
        self.mark(f"job_end {job_return.status.name} {job_return.return_value}")


class Paid(CartPoleEnv):
    """Pays `pay` for the one step of each episode."""

    def __init__(self, pay=1.0):
        super().__init__()
        self.pay = pay

    def step(self, action):
        return super().step(action)[0], self.pay, True, False, {}


gymnasium.register("Paid-v0", Paid)
