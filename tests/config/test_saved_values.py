"""Values come back from a saved config as they went in, and secrets are not in it."""

import json
import math
import sqlite3
from contextlib import closing

import pytest
import yaml
from awkward_envs import Checker, named
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from run_tools import compose, contents, resume, run, series, settings, summary

from dqn_runner.cli import evaluate, runs
from dqn_runner.cli.run import main
from dqn_runner.config.files import read_yaml
from dqn_runner.config.secrets import for_others, revealed, without_passwords
from dqn_runner.config.validation import validate
from dqn_runner.errors import InputError
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.manifest import Job, Manifest

TEXTS = st.text("$\\{}:a1e. '\"#*\n", max_size=8) | st.sampled_from(["1e3", "no", "null", "${oc.env:HOME}", "1_0"])
VALUES = st.recursive(
    TEXTS | st.integers() | st.floats(allow_nan=False) | st.booleans() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.integers() | st.sampled_from("a01"), inner, max_size=2)
    ),
    max_leaves=5,
).filter(lambda value: not any(f"{digit}:" in str(value) and f"'{digit}':" in str(value) for digit in "01"))


@hypothesis_settings(derandomize=True, deadline=None, max_examples=40)
@given(VALUES)
def test_any_value_comes_back(tmp_path_factory, value):
    folder, config = RunFolder(tmp_path_factory.mktemp("run")), compose()
    config = config.model_copy(update={"env": config.env.model_copy(update={"kwargs": {"x": value}})})
    folder.write_config(config)
    job = Job(folder="0", overrides=[], config=config.to_dict())
    Manifest(overrides=[], config_dirs=[], config_file=None, launcher={}, sweeper={}, jobs=[job]).write(folder.path)
    again = read_yaml(folder.config)[0], Manifest.read(folder.path).jobs[0].config
    for each in (folder.read_config(), *map(validate, again)):
        assert repr(revealed(each.env.kwargs)["x"]) == repr(value)


def test_an_env_gets_its_arguments_in_a_sweep_a_resume_and_an_evaluation(tmp_path, capsys):
    kwargs = Checker.EXPECTED | {"text": ["\\${x}", "a\\\\\\${y}", "007", "no"]}
    text = yaml.safe_dump({"env": {"kwargs": kwargs}}).replace("1e3", "'1e3'")
    (tmp_path / "own.yaml").write_text(text)
    sweep = ["-m", "-cn", str(tmp_path / "own.yaml"), *settings(named("Checker")), f"hydra.sweep.dir={tmp_path}/sweep"]
    assert main(sweep) == 0
    job = tmp_path / "sweep/0"
    assert resume(job, "total_steps=140")["eval_return_mean"] == 1
    assert {value for _, value in series(job, "episode_return")} == {1}
    capsys.readouterr()
    evaluate.main([str(job), "env.kwargs.table.0=3", "--json"])
    assert json.loads(capsys.readouterr().out)["return_mean"] == 1
    assert math.isinf(RunFolder(job).read_config().env.kwargs["far"])


def test_text_stays_text():
    config = compose("tags=[1.10,1e3,true,'a,1,b',x] name=1e3")
    assert (config.tags, config.name) == (["1.10", "1e3", "true", "a,1,b", "x"], "1e3")


@pytest.mark.parametrize(
    "typed",
    [
        "env.kwargs.token=${oc.env:WORD}",
        "env.kwargs.header='Bearer-${oc.env:MY_API_KEY}'",
        "env.kwargs.url='db://me:${oc.env:WORD}@host'",
        "env.reset_options.password=${oc.env:WORD,none}",
        "+my_secret=${oc.env:WORD} env.kwargs.say='so-${my_secret}'",
    ],
)
def test_a_secret_is_read_again_and_never_saved(tmp_path, monkeypatch, typed):
    for name in ("WORD", "MY_API_KEY"):
        monkeypatch.setenv(name, "open-sesame")
    run(tmp_path, named("Doorman"), typed)
    assert resume(tmp_path, "total_steps=140")["eval_return_mean"] == 1
    assert {value for _, value in series(tmp_path, "episode_return")} == {1}
    assert not [path for path, content in contents(tmp_path).items() if b"sesame" in content]


def test_a_run_opens_without_its_secret_and_goes_on_only_with_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "open-sesame")
    run(tmp_path, named("Doorman"), "env.kwargs.token=${oc.env:WORD} env.kwargs.place=${oc.env:PATH}")
    monkeypatch.delenv("WORD")
    assert "oc.env" not in RunFolder(tmp_path).read_config().env.kwargs["place"]
    assert not runs.main([str(tmp_path)])
    with pytest.raises(InputError, match="Set the variable WORD"):
        resume(tmp_path, "total_steps=140")


def test_a_secret_that_is_typed_out_is_hidden_from_others(tmp_path):
    run(tmp_path, named("Doorman"), "env.kwargs.token=open-sesame env.kwargs.max_tokens=many")
    assert not [path for path, content in contents(tmp_path / "tensorboard").items() if b"sesame" in content]
    shown = for_others(summary(tmp_path), RunFolder(tmp_path).read_config().to_dict())
    assert {"env.kwargs.token=***", "env.kwargs.max_tokens=many"} <= set(shown["overrides"])


def test_passwords_in_addresses_are_masked():
    addresses = ["pg://me:p@ss/w@host/db", "pg://host:5432/db?password=x&ssl=1", "pg://me:${oc.env:P}@host", "a@b"]
    assert without_passwords(addresses) == [
        "pg://me:***@host/db",
        "pg://host:5432/db?password=***&ssl=1",
        *addresses[2:],
    ]


@pytest.mark.parametrize("storage", [[], ["hydra.sweeper.storage=sqlite:///kept.db?password=sesame"]])
def test_a_search_keeps_its_database_in_its_folder_and_no_password(tmp_path, monkeypatch, storage):
    monkeypatch.chdir(tmp_path)
    search = ["hydra/sweeper=optuna", "optimizer.lr=interval(0.001,0.01)", "hydra.sweeper.n_trials=1", *storage]
    monkeypatch.setattr("sys.argv", argv := ["dqn-run", "-m", *settings(), *search, "hydra.sweep.dir=why?%41"])
    assert main(argv[1:]) == 0
    assert not [path for path, content in contents(tmp_path).items() if b"sesame" in content]
    (database,) = tmp_path.rglob("*.db")
    assert database == tmp_path / ("kept.db" if storage else "why?%41/optuna.db")
    with closing(sqlite3.connect(database)) as store:
        assert store.execute("select count(*) from trials").fetchone() == (1,)
