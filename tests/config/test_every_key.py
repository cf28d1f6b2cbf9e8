"""No setting is ignored: change one, and the run differs, or it says why not."""

import pytest
from awkward_envs import named
from run_tools import compose, outcome, run

from dqn_runner.config.keys import flatten, within
from dqn_runner.errors import InputError

BASE = """
compile=false total_steps=80 eval.every=40 agent.max_grad_norm=0.5 optimizer.schedule.steps=60 optimizer.lr=0.1
agent.train_every=2 agent.gamma=0.5 env.id=Acrobot-v1
"""
# These say where and how a run is made or kept. Each has tests of its own.
ELSEWHERE = (
    *("format_version", "name", "tags", "run_dir", "resume", "init_from", "objective", "device", "threads"),
    *("deterministic", "callbacks", "checkpoint", "tracker", "buffer.device", "buffer.preload", "eval.video"),
    *("data", "eval.average", "env.keep_info", "overlap", "exploration.short_steps"),
    *(
        "env.parallel",
        "env.legacy",
        "env.episodic",
        "env.check_bounds",
        "env.log_info",
        "env.wrappers",
        "env.train_wrappers",
    ),
)
# These act only on an env that has words, categories, wide numbers or large rewards.
PARTICULAR = ("env.max_words", "network.text", "exploration.finite_steps", "env.float64", "env.clip_rewards")
PARTICULAR += ("eval.epsilon",)  # this only where a few actions change a score
CHANGES = {
    **{"env.id": "CartPole-v1", "env.actions": "[1,0]", "env.max_episode_steps": 5, "network.hidden": "[4]"},
    **{"network.core": "gru", "network.text": "gru", "agent.loss": "huber", "optimizer.betas": "[0.5,0.5]"},
    **{"optimizer.schedule.name": "linear", "exploration.fraction": 0.1, "exploration.finite_steps": 9},
    **{"stop_at_return": -1000, "buffer.capacity": 30, "eval.max_steps": 3, "eval.epsilon": 1, "agent.v_min": -3},
    **{"agent.v_max": 3, "buffer.hindsight.strategy": "final", "buffer.hindsight.ends_on_success": "false"},
    **{"network.dueling": "false", "network.normalize": "false", "network.scale_values": "false"},
    **{"buffer.priority.beta_steps": 50},
    **{"network.convolutions.layers": "[[4,2,1]]", "eval.opponent": "elsewhere"},
    **{"network.weight_init": "xavier", "network.convolutions.padding": "same", "agent.target_clock": "updates"},
    **{"agent.augment": "shift"},
}


def changed(key, value):
    if key in CHANGES:
        return CHANGES[key]
    if isinstance(value, bool):
        return str(not value).lower()
    return value // 2 + 3 * (value < 4) if isinstance(value, int) else value / 2 or 0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "sections"),
    [
        ("", ()),
        ("env.id=MiniGrid-Empty-5x5-v0 env.max_words=8", PARTICULAR[:3]),
        (f"{named('Sorter')} env.kwargs={{zero:1e9,fine:5,dtype:float64}}", PARTICULAR[3:5]),
        ("env.id=CartPole-v1 eval.max_steps=50 exploration.steps=1", PARTICULAR[5:]),
        ("agent=c51", ("agent",)),
        ("agent=qr optimizer=rmsprop", ("agent", "optimizer")),
        ("agent=a2c buffer.n_step=5", ("agent", "exploration", "buffer")),
        ("agent=pqn num_envs=1 buffer.n_step=8", ("agent", "buffer")),
        ("exploration=noisy", ("exploration",)),
        ("exploration=param_noise exploration.adapt_every=10", ("exploration", "network.layer_norm")),
        ("buffer=[prioritized,recurrent] buffer.sequence.length=6", ("buffer.priority", "buffer.sequence", "network")),
    ],
)
def test_each_key_has_an_effect_or_a_message(tmp_path, capsys, options, sections):
    run(tmp_path / "base", BASE, options)
    base, said, ignored = outcome(tmp_path / "base"), capsys.readouterr().err, []
    for key, value in flatten(compose(BASE, options).to_dict()).items():
        chosen = key.endswith((".name", "._target_")) and key not in CHANGES
        wanted = key in sections or (key not in PARTICULAR and (not sections or within(key, *sections)))
        if chosen or within(key, *ELSEWHERE) or not wanted:
            continue
        try:
            run(tmp_path / key, BASE, options, f"{key}={changed(key, value)}")
        except InputError:
            continue
        if (now := capsys.readouterr().err) == said and key not in now and outcome(tmp_path / key) == base:
            ignored.append(key)
    assert not ignored, " ".join(ignored)


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ("agent.squash=true network.scale_values=true", "Turn one off"),
        ("exploration=noisy buffer.cut=true", "random actions to cut at"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(tmp_path, typed, reason):
    with pytest.raises(InputError, match=reason):
        run(tmp_path, typed)
