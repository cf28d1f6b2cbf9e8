from pathlib import Path

import hydra
import pytest
import yaml

from dqn_runner.config import builtin
from dqn_runner.config.keys import GROUPS, flatten
from dqn_runner.config.overrides import parse
from dqn_runner.config.validation import validate
from dqn_runner.errors import InputError
from dqn_runner.run.configure import compose, typing_warnings


@pytest.mark.parametrize(
    ("group", "option"), [(group, option) for group in GROUPS for option in builtin.options(group)]
)
def test_every_option_composes_and_survives_its_config_file(group, option):
    needs = {"bc": ["data.path=log.csv"], "dqfd": ["buffer.preload=demos"]}.get(option, [])
    config = compose([f"{group}={option}", "env.id=Any-v0", *needs])
    assert validate(yaml.safe_load(yaml.safe_dump(config.to_dict()))) == config


@pytest.mark.parametrize(
    ("typed", "key", "value"),
    [
        ("total_steps=1e6", "total_steps", 1_000_000),
        ("total_steps=1_000", "total_steps", 1000),
        ("+seed=3", "seed", 3),
        ("env=gym env.id=my_envs:Maze-v0", "env.id", "my_envs:Maze-v0"),
        ("env.kwargs.size=9", "env.kwargs.size", 9),
        ("+env.kwargs.size=9", "env.kwargs.size", 9),
        ("env.kwargs.label=été", "env.kwargs.label", "été"),
        ("optimizer.betas.1=0.5", "optimizer.betas", [0.9, 0.5]),
        ("network._target_=my.Net network.width=3", "network.width", 3),
        ("env=gym env.id=ALE/Pong-v5 env.sticky=0", "env.sticky", 0),
        ("hydra.run.dir=here", "run_dir", "here"),
        ("seed=4 run_dir=out/${env.name}_${seed}", "run_dir", "out/cartpole_4"),
        ("run_dir='quoted'", "run_dir", "quoted"),
        ("run_dir=007", "run_dir", "007"),
    ],
)
def test_accepted_spellings(typed, key, value):
    assert flatten(compose(typed.split()).to_dict())[key] == value


@pytest.mark.parametrize("path", ["runs/lr=0.1,seed=2", "runs/try (2)", "résultats/été", "my runs/[a]", "it's"])
def test_paths_need_no_inner_quotes(path):
    assert compose([f"run_dir={path}"]).run_dir == path


def test_a_tilde_is_the_home_folder():
    assert compose(["init_from=~/run"]).init_from == str(Path.home() / "run")


def test_typed_values_beat_the_tuning_and_a_tuned_rate_stays_with_its_optimizer():
    assert compose(["env=pong"]).optimizer.lr == 1e-4
    assert compose(["env=pong", "optimizer.lr=0.5"]).optimizer.lr == 0.5
    assert compose(["env=pong", "optimizer=sgd"]).optimizer.lr == 1e-2


def test_buffer_options_combine():
    assert compose(["buffer=[prioritized,nstep]"]).buffer.options == ["prioritized", "nstep"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("total_steps=1.5", "total_steps cannot take 1.5: it should be a whole number"),
        ("total_steps=100,000", "total_steps=100_000"),
        ("total_steps=true", "total_steps cannot take True"),
        ("agent.gamma=2", "agent.gamma cannot take 2: it should be less than or equal to 1"),
        ("optimizer.lr=nan", "optimizer.lr cannot take nan"),
        ("threads=many", "it should be a whole number or 'auto'"),
        ("device=gpu", "auto, cpu, cuda"),
        ("network.hidden=64", "'network.hidden=[64]'"),
        ("network.hidden=[64", "cannot be read"),
        ("network.hidden=64,64", "'network.hidden=[64,64]' for a list"),
        ("seed=range(3)", "Add -m"),
        ("agent.gama=0.9", "Did you mean agent.gamma?"),
        ("+agent.gama=0.9", "Did you mean agent.gamma?"),
        ("network.duelling=true", "Did you mean network.dueling?"),
        ("agnet.gamma=0.9", "Did you mean agent.gamma"),
        ("lr=0.1", "Did you mean optimizer.lr"),
        ("bufer=prioritized", "Did you mean buffer?"),
        ("buffer=prioritised", "Did you mean prioritized?"),
        ("hydra/launchr=joblib", "Did you mean hydra/launcher?"),
        ("env=CartPole-v1", "env=gym env.id=CartPole-v1"),
        ("env.size=9", "env.kwargs.size"),
        ("env=gym", "env.id has no value"),
        ("buffer=prioritized buffer=nstep", "'buffer=[prioritized,nstep]'"),
        ("agent.name=c51", "Use agent=c51"),
        ("optimizer.betas=[0.9]", "more entries"),
        ("total_steps=1e30", "too large"),
        ("agent=[c51,qr]", "takes one option"),
        ("agent.atoms=21", "agent.atoms only exists with agent=c51"),
        ("optimizer.momentum=0.9", "optimizer=rmsprop or optimizer=sgd"),
        ("env.sticky=0", "an Atari env"),
        ("env.wrappers=[{size:3}]", "needs a _target_"),
        ("seed.value=1", "seed has no part 'value'"),
        ("seed=${sed}", "seed cannot be worked out"),
        ("~seed", "seed is missing"),
        ("optimizer.lr=nan", "it should be a finite number"),
        ("agent.updates=1e12", "less than or equal to 100000"),
        ("learning_rate=1", "Did you mean optimizer.lr?"),
        ("buffer_size=1", "Did you mean buffer.capacity?"),
        ("agent.gradient_steps=1", "Did you mean agent.updates?"),
        ("outputs/run", "resume=FOLDER"),
        ("hydra/launcher=joblib", "Add -m"),
        ("format_version=99", "Upgrade dqn-runner"),
    ],
)
def test_refusals_name_the_cause_and_the_fix(typed, message):
    with pytest.raises(InputError) as refusal:
        compose(typed.split())
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "idle"),
    [
        ("buffer.priority.alpha=0.5", ["buffer.priority.alpha"]),
        ("buffer=prioritized buffer.priority.alpha=0.5", []),
        ("agent=a2c buffer.capacity=9 buffer.n_step=9", ["buffer.capacity"]),
        ("exploration=noisy exploration.end=0.1", ["exploration.end"]),
        ("exploration=piecewise exploration.end=0.1", []),
        ("exploration=piecewise exploration.end=0.1 exploration.points=[[0,0.5]]", ["exploration.end"]),
    ],
)
def test_keys_with_no_effect_are_named(typed, idle):
    warnings = typing_warnings(compose(typed.split()), parse(typed.split()))
    assert [warning.split()[0] for warning in warnings] == idle


def test_plain_hydra_composes_the_same_config():
    typed = ["env=breakout", "buffer=[prioritized,nstep]", "agent=qr", "total_steps=1e6"]
    with hydra.initialize_config_module("dqn_runner.conf", version_base="1.3"):
        assert validate(hydra.compose("config", typed)) == compose(typed)


@pytest.mark.parametrize(
    ("preset", "published"),
    [
        ("nature", {"exploration.points": [[0, 1], [1_000_000, 0.1]], "env.sticky": 0}),
        ("rainbow", {"env.sticky": 0, "eval.epsilon": 0, "buffer.priority.beta_steps": 50_000_000}),
        ("r2d2", {"agent.batch_size": 64, "agent.loss": "mse", "agent.max_grad_norm": 1, "eval.epsilon": 0.001}),
        ("r2d2", {"agent.train_every": 320, "agent.target_every": 2500 * 320, "optimizer.eps": 1e-3 / 40}),
    ],
)
def test_a_preset_on_atari_has_its_references_settings(preset, published):
    found = flatten(compose(["env=pong", f"preset={preset}"]).to_dict())
    assert {key: found[key] for key in published} == published
