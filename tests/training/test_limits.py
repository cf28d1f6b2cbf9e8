"""Input past a stated limit is refused before it takes the memory or the day."""

import zipfile
from types import SimpleNamespace

import processes
import pytest
from run_tools import settings

from dqn_runner.cli.run import main
from dqn_runner.system import resources


def test_each_limit(tmp_path):
    doubling = "".join(f"    a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))
    (tmp_path / "aliases.yaml").write_text(f"env:\n  kwargs:\n    a0: &a0 [1]\n{doubling}")
    referring = "".join(f"    a{i}: ${{.a{i - 1}}}${{env.kwargs.a{i - 1}}}\n" for i in range(1, 60))
    (tmp_path / "references.yaml").write_text(f"env:\n  kwargs:\n    a0: x\n{referring}")
    (tmp_path / "deep.yaml").write_text("seed: " + "[" * 900 + "]" * 900)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as bomb:
        bomb.writestr("observations.npy", b"")
        bomb.infolist()[0].file_size = 10**12  # what its directory claims
    past = {
        "num_envs=1e9": "less than or equal to 16384",
        "network.hidden=[1e6,1e6]": "parameters",
        "buffer=recurrent network.core_size=1e5": "parameters",
        "agent=c51 agent.atoms=1e9": "agent.atoms",
        "agent=qr agent.quantiles=1e6": "agent.quantiles",
        "env.frame_stack=1e6": "env.frame_stack",
        "env.id=users_envs:Guess-v0 env.kwargs.sign=huge": "The limit is 1,000,000",
        "env.id=users_envs:Guess-v0 env.kwargs.sign=camera agent.batch_size=1e6": "One batch needs",
        "agent=a2c num_envs=64 buffer.n_step=1e5": "One batch needs",
        "buffer.preload=bomb.npz": "unpacks to",
        "env.kwargs.x=" + "[" * 5000 + "]" * 5000: "nests more than",
    }
    commands = [(settings(options), words) for options, words in past.items()]
    commands += [(["--config-name", name], "is past a limit") for name in ("aliases", "references", "deep")]
    commands.append((["-m", "seed=shuffle(range(1e9))"], "more than 10,000"))
    assert processes.exit_status(processes.refuse_each, commands, tmp_path) == 0
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize("typed", ["env.parallel=true", "-m"])
def test_windows_is_told_what_it_cannot_do(tmp_path, monkeypatch, capsys, typed):
    monkeypatch.setattr(resources, "sys", SimpleNamespace(platform="win32"))
    assert main(settings(typed, f"run_dir={tmp_path / 'run'}")) == 2
    assert "needs Linux or macOS" in capsys.readouterr().err
