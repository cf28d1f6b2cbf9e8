"""The patterns of Hydra's tutorials and of its "common patterns" pages, and other people's plugins."""

import ast
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import hydra
import optuna
import pytest
import yaml
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf
from run_tools import summary

import dqn_runner
from dqn_runner.cli import report
from dqn_runner.cli.run import main
from dqn_runner.config import library
from dqn_runner.config.keys import GROUPS
from dqn_runner.config.overrides import parse

DQN_RUN = str(Path(sys.executable).with_name("dqn-run"))
SHORT = [
    *("env=gym", "env.id=hydra_parts:Paid-v0", "total_steps=40", "network.hidden=[4]", "agent.learning_starts=30"),
    *("eval.episodes=1", "compile=false", "device=cpu"),
]
WITNESS = "callbacks=[{_target_:hydra_parts.Witness}]"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copy(Path(__file__).with_name("hydra_parts.py"), tmp_path)


def write(**files):
    for name, content in files.items():
        path = Path("conf", name.replace("__", "/") + ".yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


@pytest.fixture
def shown(capsys):
    def show(*arguments):
        assert main([*arguments]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return show


def command(*arguments, status=0):
    done = subprocess.run([DQN_RUN, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


def saved(run, key):
    return OmegaConf.select(OmegaConf.load(Path(run, "config.yaml")), key)


def seen(run):
    return json.loads(Path(run, "seen.json").read_text())


GLOBAL = "# @package _global_\n"


@pytest.mark.parametrize(
    ("files", "typed", "expected"),
    [
        (
            {},
            "+note=first ++owner.team=7 name=trial tags=[a,2]",
            {"note": "first", "owner.team": 7, "name": "trial", "tags": ["a", "2"]},
        ),
        (
            {"config": "width: 64\nnetwork: {hidden: ['${width}', '${width}']}"},
            "width=8",
            {"network.hidden": [8, 8], "width": 8},
        ),
        ({"config": "defaults: [db: mysql]", "db/mysql": "port: 1", "db/other": "port: 2"}, "db=other", {"db.port": 2}),
        ({"config": "defaults: [db: mysql]", "db/mysql": "port: 1"}, "~db", {"db": None}),
        ({"config": "defaults: [db: '???']", "db/mysql": "port: 1"}, "db=mysql", {"db.port": 1}),
        ({"config": "defaults: [optional db: absent]"}, "seed=2", {"seed": 2}),
        ({"db/mysql": "port: 1"}, "+db@source=mysql +db@copy=mysql", {"source.port": 1, "copy.port": 1}),
        ({"config": "defaults: [_self_, size: big]\nseed: 1", "size/big": f"{GLOBAL}seed: 2"}, "", {"seed": 2}),
        (
            {"experiment/a": f"{GLOBAL}defaults: [override /agent: qr]\nagent: {{kappa: 2}}"},
            "+experiment=a",
            {"agent.kappa": 2},
        ),
        ({"config": "defaults: [experiment: null]", "experiment/a": f"{GLOBAL}seed: 3"}, "experiment=a", {"seed": 3}),
        (
            {"env/tall": "defaults: [cartpole]\nmax_episode_steps: 9"},
            "env=tall",
            {"env.id": "CartPole-v1", "env.max_episode_steps": 9},
        ),
        (
            {"extra/a": f"{GLOBAL}seed: 3", "extra/b": f"{GLOBAL}num_envs: 2"},
            "+extra=[a,b]",
            {"seed": 3, "num_envs": 2},
        ),
        (
            {"config": "defaults: ['optional pair': '${env}_${agent}']", "pair/acrobot_qr": f"{GLOBAL}seed: 5"},
            "env=acrobot agent=qr",
            {"seed": 5},
        ),
        ({}, "env=acrobot name=${hydra:runtime.choices.env}-${oc.env:NO_SUCH_VARIABLE,x}", {"name": "acrobot-x"}),
        ({}, "+where=${hydra:runtime.output_dir} run_dir=/a/b", {"where": "/a/b"}),
        (
            {"config": "hydra: {searchpath: ['file://conf/far']}", "far/env/odd": "id: Odd-v0"},
            "env=odd",
            {"env.id": "Odd-v0"},
        ),
        ({"far/db/odd": "port: 3"}, "hydra.searchpath=[file://conf/far] +db=odd", {"db.port": 3}),
    ],
)
def test_composing(shown, files, typed, expected):
    write(unused="seed: 0", **files)
    config = OmegaConf.create(shown("--config-dir", "conf", "--cfg", "job", *typed.split()))
    assert {key: OmegaConf.select(config, key) for key in expected} == expected


@pytest.mark.parametrize(
    ("files", "typed", "reason"),
    [
        ({}, "note=first", "typed with a +"),
        ({}, "+total_step=5", "Did you mean total_steps?"),
        ({}, "+lr=5", "Did you mean optimizer.lr"),
        ({}, "+agnet.gamma=1", "Did you mean agent.gamma"),
        ({"config": "width: 64"}, "", "There is no key width"),
        ({"config": "seed: ???\n+x: 1"}, "", "There is no key +x"),
        ({"config": "defaults: [db: '???']", "db/mysql": "port: 1"}, "", "You must specify 'db'"),
        ({}, "hydra.job.chdr=true", "hydra.job.chdr"),
        ({}, "hydra.mode=SIDEWAYS", "hydra.mode=SIDEWAYS"),
        ({}, "hydra/job_logging=loud", "The options are default, disabled"),
        ({}, "hydra.sweep.dir=here", "Add -m"),
        ({}, "run_dir=a hydra.run.dir=b", "Keep one"),
        ({}, "--experimental-rerun x.pickle", "--config-name RUN/config.yaml"),
        ({}, "--resolve", "Add --cfg job"),
        ({}, "--cfg job -p agnet", "Did you mean agent?"),
        ({}, "hydra.run.dir=deep/down env=gym env.id=Pendulum-v1 hydra.output_subdir=.hydra", "env.action_bins"),
    ],
)
def test_refusing(capsys, files, typed, reason):
    write(unused="seed: 0", **files)
    before = set(Path().iterdir())
    assert main(["--config-dir", "conf", *typed.split()]) == 2
    assert reason in (printed := capsys.readouterr().err)
    assert len(printed.splitlines()) == 1
    assert set(Path().iterdir()) == before


def test_flags(shown):
    write(study="seed: 7\nhydra: {help: {header: All about it}}")
    assert yaml.safe_load(shown("agent=c51", "--cfg", "job", "-p", "agent"))["v_max"] == 100
    assert shown("--config-path", "conf", "--config-name", "study", "--cfg", "job", "-p", "seed") == "7\n"
    assert yaml.safe_load(shown("hydra/launcher=joblib", "--cfg", "hydra", "-p", "hydra.launcher"))["n_jobs"] == -1
    assert yaml.safe_load(shown("--cfg", "all", "--resolve", "env.kwargs.size=2"))["total_steps"] == 60000
    assert "All about it" in shown("-cd", "conf", "-cn", "study", "--help")
    assert "--shell-completion" in shown("--hydra-help")
    assert "env: atari" not in shown("--info", "defaults-tree")
    assert "JobSweeper" in shown("--info", "plugins")
    assert "complete -o" in shown("-sc", "install=bash")


def test_shell_completion(shown, monkeypatch):
    monkeypatch.setenv("COMP_LINE", "dqn-run env=b")
    assert shown("-sc", "query=bash").split() == ["env=bitflip", "env=breakout"]


def test_a_run_has_hydras_folder_logging_environment_and_callbacks(shown, tmp_path):
    unnamed = ",".join([*(text.partition("=")[0] for text in SHORT), "seed", "callbacks"])
    write(
        config="""
        hydra:
          run: {dir: 'out/${hydra.job.override_dirname}/${seed}'}
          output_subdir: .hydra
          verbose: hydra_parts
          callbacks: {marks: {_target_: hydra_parts.Marks, file: '${hydra:runtime.cwd}/marks.txt'}}
          job:
            chdir: true
            env_set: {COLOUR: red}
            config: {override_dirname: {kv_sep: '-', exclude_keys: [UNNAMED]}}
        """.replace("UNNAMED", unnamed)
    )
    shown("-cd", "conf", *SHORT, WITNESS, "seed=3", "env.kwargs.pay=2", "+note=hi", "tags=[x]")
    run = tmp_path / "out/+note-hi,env.kwargs.pay-2,tags-[x]/3"
    assert seen(run) == {
        "cwd": str(run),
        "original": str(tmp_path),
        "output": str(run),
        "variable": "red",
        "name": "run",
        "num": None,
    }
    assert Path("marks.txt").read_text().splitlines() == [
        "run_start",
        "job_start 3",
        "job_end COMPLETED 2.0",
        "run_end",
    ]
    assert "seed=3" in (run / ".hydra/overrides.yaml").read_text()
    assert all(word in (run / "run.log").read_text() for word in ("spoken", "whispered", "Finished at step 40"))
    assert (Path.cwd(), os.environ.get("COLOUR"), saved(run, "note"), summary(run)["tags"]) == (
        tmp_path,
        None,
        "hi",
        ["x"],
    )

    shown(f"resume={run}", "total_steps=50", "hydra.job.env_set.COLOUR=blue", "+note=hi", "+more=1", "name=later")
    assert (seen(run)["variable"], summary(run)["steps"], summary(run)["name"]) == ("blue", 50, "later")


def test_own_keys_and_labels_are_no_setting_in_a_report(shown, capsys):
    for seed in (0, 1):
        shown(*SHORT, f"seed={seed}", f"+note=n{seed}", f"name=try {seed}")
    assert sorted(path.name.split("_")[2] for path in Path("outputs").iterdir()) == ["try-0", "try-1"]
    assert report.main(["outputs", "--json"]) == 0
    assert [setting["seeds"] for setting in json.loads(capsys.readouterr().out)] == [2]


def test_train_inside_a_users_own_application():
    with hydra.initialize_config_module("dqn_runner.conf", version_base="1.1"):
        theirs = GlobalHydra.instance().hydra
        assert dqn_runner.train([*SHORT, "optimizer=sgd", "exploration=constant"], quiet=True)["steps"] == 40
        assert (GlobalHydra.instance().hydra, str(hydra.version.getbase())) == (theirs, "1.1")
        assert "BasicLauncher" in hydra.compose("config", return_hydra_config=True).hydra.launcher._target_
        assert dqn_runner.train(hydra.compose("config", [*SHORT, "+note=1"]), quiet=True)["steps"] == 40


def test_a_file_can_make_it_a_sweep_whose_jobs_are_hydras(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    write(
        config="""
        name: job${hydra:job.num}
        hydra:
          mode: MULTIRUN
          sweeper: {params: {seed: '4,5'}}
          sweep: {dir: sweep, subdir: 'seed/${seed}'}
          callbacks: {marks: {_target_: hydra_parts.Marks, file: '${hydra:runtime.cwd}/marks.txt'}}
          job: {chdir: true, env_set: {COLOUR: 'c${seed}'}, env_copy: [SECRET]}
        """
    )
    command("-cd", "conf", *SHORT, WITNESS)
    run = tmp_path / "sweep/seed/5"
    assert seen(run) == {
        "cwd": str(run),
        "original": str(tmp_path),
        "output": str(run),
        "variable": "c5",
        "name": "run",
        "num": 1,
    }
    marks = [
        "multirun_start",
        "job_start 4",
        "job_end COMPLETED 1.0",
        "job_start 5",
        "job_end COMPLETED 1.0",
        "multirun_end",
    ]
    assert (Path("marks.txt").read_text().splitlines(), saved(run, "name")) == (marks, "job1")
    assert not any(b"hunter2" in path.read_bytes() for path in Path("sweep").rglob("*") if path.is_file())

    shutil.rmtree("conf")
    command("resume=sweep", "total_steps=44")
    assert (summary(run)["steps"], Path("marks.txt").read_text().splitlines()) == (44, marks * 2)


def test_another_authors_sweeper_on_our_launcher():
    write(
        config="""
        defaults: [override hydra/sweeper: list]
        hydra: {sweeper: {list_params: {seed: [1, 2], +env.kwargs.pay: [3, 4]}}}
        """
    )
    command("-cd", "conf", "-m", *SHORT, "hydra/launcher=joblib", "hydra.sweep.dir=sweep")
    assert [(saved(f"sweep/{job}", "seed"), summary(Path(f"sweep/{job}"))["eval_return_mean"]) for job in (0, 1)] == [
        (1, 3),
        (2, 4),
    ]
    assert main(["resume=sweep/1", "total_steps=44"]) == 0
    assert report.main(["sweep"]) == 0


@pytest.mark.parametrize("sweeper", ["basic", "list"])
def test_another_authors_launcher(sweeper):
    """The official joblib launcher, under a name that is not ours."""
    target = "hydra_plugins.hydra_joblib_launcher.config.JobLibLauncherConf"
    settings = OmegaConf.to_yaml(OmegaConf.structured(hydra.utils.get_class(target))).replace("n_jobs: -1", "n_jobs: 1")
    write(hydra__launcher__theirs=settings)
    command(
        "-cd",
        "conf",
        "-m",
        *SHORT,
        "hydra/launcher=theirs",
        f"hydra/sweeper={sweeper}",
        "env.kwargs.pay=3,4",
        "hydra.sweep.dir=sweep",
    )
    assert [summary(Path(f"sweep/{job}"))["eval_return_mean"] for job in (0, 1)] == [3, 4]
    assert main(["resume=sweep/1", "total_steps=44"]) == 0


def test_a_search_with_seeds_and_a_pruner(shown):
    search = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=random", "env.kwargs.pay=interval(0,1)", "eval.every=10"]
    search += [f"hydra.sweeper.{text}" for text in ("n_trials=8", "seeds=2", "pruner=median", "n_jobs=2")]
    printed = command("-m", *SHORT, *search, "hydra/launcher=joblib", "hydra.sweep.dir=s", "seed=10")
    trials = optuna.load_study(study_name="search", storage="sqlite:///s/optuna.db").trials
    trials.sort(key=lambda trial: trial.user_attrs["trial"])
    assert len(trials) == 8
    for number, trial in enumerate(trials):
        pay, folders = trial.params["env.kwargs.pay"], trial.user_attrs["folders"]
        rivals = sorted(each.value for each in trials[: number - number % 2] if each.state.name == "COMPLETE")
        worse = len(rivals) >= 3 and pay < (rivals[len(rivals) // 2] + rivals[~(len(rivals) // 2)]) / 2
        found = [
            (summary(Path("s", job))["status"], summary(Path("s", job))["steps"], saved(f"s/{job}", "seed"))
            for job in folders
        ]
        assert found == ([("pruned", 10, 10)] if worse else [("finished", 40, 10), ("finished", 40, 11)])
        assert (trial.state.name, trial.intermediate_values[10]) == (
            "PRUNED" if worse else "COMPLETE",
            pytest.approx(pay),
        )
    assert {trial.state.name for trial in trials} == {"PRUNED", "COMPLETE"}

    assert "optimistic" in printed
    assert shlex.split(printed.partition("fresh seeds: ")[2].splitlines()[0]) == [
        "dqn-run",
        "-m",
        "--config-name",
        "s/best.yaml",
        "seed=range(12,17)",
    ]
    shown("--config-name", "s/best.yaml", "run_dir=best")
    assert summary(Path("best"))["eval_return_mean"] == pytest.approx(
        max(trial.params["env.kwargs.pay"] for trial in trials)
    )
    assert report.main(["s"]) == 0


def test_no_source_file_uses_a_private_hydra_name_or_an_exceptions_text():
    root = Path(dqn_runner.__file__).parent
    for path in [*root.rglob("*.py"), *root.with_name("hydra_plugins").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hydra"):
                assert not any(
                    part.startswith("_") for part in [*node.module.split("."), *(a.name for a in node.names)]
                )
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
                assert "str(error)" not in ast.unparse(node.comparators[0]), path


@pytest.mark.parametrize("seed", range(6))
def test_options_composed_one_by_one_are_what_hydra_composes_together(seed, monkeypatch):
    monkeypatch.setattr(library, "_BUILT_IN_SELECTIONS", {})
    monkeypatch.setattr(library, "_FEW", -1)
    ours, rng = library.Library(), random.Random(seed)
    texts = [f"{group}={rng.choice(ours.options(group))}" for group in rng.sample(GROUPS, 4)]
    apart = ours.select(parse(texts)).data
    with hydra.initialize_config_module("dqn_runner.conf", version_base="1.3"):
        together = OmegaConf.to_container(hydra.compose("config", texts, return_hydra_config=True))
    assert [apart[group] for group in GROUPS] == [together[group] for group in GROUPS]
    chosen, expected = (each["hydra"]["runtime"]["choices"] for each in (apart, together))
    assert [chosen.get(group) for group in GROUPS] == [expected.get(group) for group in GROUPS]
