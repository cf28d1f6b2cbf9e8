import itertools
import json

import pytest
import yaml

from dqn_runner.cli.report import main


@pytest.fixture
def write_run(tmp_path):
    """Write a run folder. `typed` are its overrides; `values` are what they and the env's tuning resolved to."""
    numbers = itertools.count()

    def write(score=1.0, seed=0, typed=(), values=None, env="CartPole-v1", log=(), **summary):
        config = {
            "format_version": 1,
            "seed": seed,
            "total_steps": 1000,
            "env": {"name": "gym", "id": env, "kwargs": {}},
            "buffer": {"n_step": 1, "priority": {"alpha": 0.6}},
            "optimizer": {"name": "adam", "lr": 0.01},
            "agent": {"name": "dqn"},
            "preset": {"name": "none"},
        }
        for key, value in (values or {}).items():
            *parents, last = key.split(".")
            section = config
            for parent in parents:
                section = section.setdefault(parent, {})
            section[last] = value
        fields = {"format_version": 1, "status": "finished", "steps": 1000, "eval_return_mean": score}
        folder = tmp_path / "runs" / str(next(numbers))
        folder.mkdir(parents=True)
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "summary.json").write_text(json.dumps(fields | {"overrides": [*typed, f"seed={seed}"]} | summary))
        (folder / "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in log))
        return folder

    return write


@pytest.fixture
def write_lr(write_run):
    """Write one run for each score, with a typed learning rate."""

    def write(lr, scores, **details):
        for seed, score in enumerate(scores):
            write_run(score, seed, [f"optimizer.lr={lr}"], {"optimizer.lr": lr}, **details)

    return write


@pytest.fixture
def report(tmp_path, capsys):
    """Run `dqn-report --json` on the runs written, and give its rows and its notes."""

    def run(*arguments):
        assert main([str(tmp_path / "runs"), *map(str, arguments), "--json"]) == 0
        out, err = capsys.readouterr()
        return json.loads(out, parse_constant=pytest.fail), err

    return run
