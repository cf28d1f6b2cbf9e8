"""What trains together, and what is refused."""

import itertools
import math
from functools import partial
from unittest import mock

import pytest
import torch
from run_tools import advance, resume, run, series, settings

from dqn_runner.cli.run import main
from dqn_runner.errors import RunError

CHOICES = (
    [f"agent={name}" for name in ("dqn", "c51", "qr", "cvar", "a2c", "iqn", "munchausen", "pqn")],
    [
        f"exploration={name}"
        for name in ("linear", "piecewise", "exponential", "constant", "noisy", "param_noise", "ladder")
    ],
    [f"buffer={name}" for name in ("uniform", "prioritized", "nstep", "her", "learned_her", "recurrent", "compressed")],
    [f"network={name}" for name in ("auto", "mlp", "nature", "small_cnn", "impala")],
    [f"optimizer={name}" for name in ("adam", "adamw", "rmsprop", "sgd")],
    ["env.kwargs.goals=false", "env.kwargs.goals=true"],
    ["network.dueling=false", "network.dueling=true"],
)
REPLAYS = [f"buffer={name}" for name in ("prioritized", "her", "learned_her", "recurrent", "compressed")]
NOT_FOR_A2C = [*REPLAYS, "exploration=noisy", "exploration=param_noise", "network.dueling=true"]
CLASHES = {
    ("buffer=learned_her", "env.kwargs.goals=true"),
    *(("agent=a2c", other) for other in NOT_FOR_A2C),
    *(("agent=pqn", other) for other in REPLAYS),
}
EVERYTHING = (
    "env.id=toy_envs:Everything-v0 env.action_mask=true num_envs=2 network.core_size=4 buffer.n_step=2 network.text=gru"
)


def covering():
    """Rows of `CHOICES` in which every pair that can work together appears."""

    def pairs(row):
        return set(itertools.combinations(row, 2))

    missing = {pair for a, b in itertools.combinations(CHOICES, 2) for pair in itertools.product(a, b)} - CLASHES
    while missing:
        row = start = min(missing)
        for choices in CHOICES:
            if not set(choices) & set(start):
                grown = [tuple(x for group in CHOICES for x in group if x in (*row, new)) for new in choices]
                row = max((each for each in grown if not pairs(each) & CLASHES), key=lambda r: len(pairs(r) & missing))
        missing -= pairs(row)
        yield " ".join(row)


@pytest.mark.parametrize("options", list(covering()))
def test_every_pair_of_options_trains_and_obeys_masks(build, options):
    trainer = build(EVERYTHING, options, "agent.learning_starts=12 exploration.steps=16")
    first = trainer.learner.weights.flat.clone()
    advance(trainer, 24)
    assert trainer.updates >= 3
    assert all(map(math.isfinite, trainer.metrics()[0].values()))
    assert trainer.learner.weights.flat.isfinite().all()
    assert not trainer.learner.weights.flat.equal(first)


@pytest.mark.parametrize("options", ["agent=c51", "agent=a2c", "buffer=[recurrent,her,prioritized] network.core=gru"])
def test_mixed_precision_trains_and_evaluates_under_masks(tmp_path, options):
    run(tmp_path, EVERYTHING, options, "amp=true total_steps=40 network=small_cnn eval.epsilon=0.5")
    assert series(tmp_path, "grad_norm")[-1][1] > 0


@pytest.mark.parametrize("options", ["agent=c51 network._target_=own_classes.Plain", "agent=iqn exploration=noisy"])
def test_the_loss_compiles_as_one_graph(tmp_path, monkeypatch, options):
    """CUDA graphs need that. This backend traces the loss, and generates no code."""
    compile, masked = torch.compile, "env.id=envs_for_tests:Masked-v0 env.action_mask=true"
    spy = mock.Mock(side_effect=lambda loss, **_: compile(loss, backend="aot_eager", fullgraph=True, dynamic=False))
    monkeypatch.setattr(torch, "compile", spy)
    backends = [run(tmp_path / each, masked, options, f"compile={each}")["backend"] for each in ("true", "false")]
    assert backends == ["torch_compile", "torch"]
    assert spy.call_count == 1
    assert dict(series(tmp_path / "true", "loss")) == pytest.approx(dict(series(tmp_path / "false", "loss")), rel=1e-4)


@pytest.mark.parametrize("stage", ["fw_compiler", "bw_compiler"])
def test_a_compiler_that_fails_is_named_and_the_run_goes_on_without_it(tmp_path, monkeypatch, stage):
    from torch._dynamo.backends.common import aot_autograd
    from torch._inductor.exc import InductorError

    def fail(*_):
        raise InductorError(OSError("no compiler"), None)

    backend = aot_autograd(**{"fw_compiler": lambda graph, _: graph, stage: fail})
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    with pytest.raises(RunError, match=r"torch\.compile failed on the loss of .*Set compile=auto.*no compiler"):
        run(tmp_path, "network._target_=own_classes.Plain compile=true checkpoint.every=10")
    assert resume(tmp_path, "compile=auto")["updates"] == 25


@pytest.mark.parametrize(
    ("env", "printed"),
    [
        ("observation=discrete env.kwargs.action=offset", "(categorical 1): mlp"),
        ("observation=multi_binary env.kwargs.action=multi_discrete", "(vector 6): mlp"),
        ("observation=multi_discrete", "(categorical 4): mlp"),
        ("observation=text", "(text 32): ngrams"),
        ("observation=text network.text=gru", "(text 32): gru"),
        ("observation=nested", "camera (image 3x16x12): small_cnn"),
        ("observation=tiny_image", "(image 3x7x7): small_cnn"),
        ("observation=channels_last", "(image 3x64x64): nature"),
        ("observation=channels_first", "(image 3x64x64): nature"),
        ("observation=grey", "(image 1x16x16): small_cnn"),
        ("Blackjack-v1", "(categorical 1): mlp"),
        ("minigrid:MiniGrid-Empty-5x5-v0", "image (codes 3x7x7): small_cnn"),
    ],
)
def test_each_space_trains_and_its_encoder_is_printed(tmp_path, capsys, env, printed):
    env = f"env.id=envs_for_tests:Spaces-v0 env.kwargs.{env}" if "=" in env else f"env.id={env}"
    assert run(tmp_path, env, "total_steps=32 env.frame_stack=2", quiet=False)["updates"] == 3
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        *((f"agent=a2c {other}", other.removesuffix("=true")) for other in NOT_FOR_A2C),
        ("agent=pqn buffer=prioritized", "has no replay"),
        ("agent=pqn num_envs=1 buffer.n_step=2 agent.minibatches=3", "cannot cut a rollout of 2 steps"),
        ("agent=munchausen agent.clip=1", "agent.clip cannot take 1"),
        ("agent.temperature=1", "only exists with agent=btr or agent=munchausen"),
        ("buffer=her", "needs goals"),
        ("buffer=learned_her env.id=dqn_runner/BitFlip-v0", "Use an env with a mission"),
        ("buffer=[her,learned_her]", "Choose one"),
        ("buffer=her env.id=envs_for_tests:GoalsWithoutReward-v0", "compute_reward"),
        ("network.core=gru", "Add recurrent"),
        ("network=nature", "is for images"),
        ("network=nature env.id=dqn_runner/Fetch-v0", "at least 36x36"),
        ("agent=c51 agent.v_min=3 agent.v_max=3", "must be below"),
        ("stop_at_return=5 eval.every=0", "periodic evaluations"),
        ("env.id=Pendulum-v1", "continuous"),
        ("device=cuda:99", "CUDA device"),
        ("buffer.device=cuda", "the run's device is cpu"),
        ("exploration.spread=3", "only exists with exploration=ladder"),
        ("env.id=Pendulum-v1 env.action_bins=60000 agent.batch_size=1e6", "Lower agent.batch_size"),
        ("init_from=absent", "does not exist"),
        ("agent._target_=own_classes.Regularised", "must subclass"),
        ("agent._target_=own_classes.Jittery", "jitter"),
        ("network._target_=own_classes.Regularised", "width"),
        ("network._target_=own_classes.Absent", "cannot be imported"),
    ],
)
def test_a_refusal_gives_its_reason_and_leaves_no_folder(tmp_path, monkeypatch, capsys, options, reason):
    monkeypatch.chdir(tmp_path)
    assert main(settings(options)) == 2
    assert reason in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())
