import pytest


def labels(rows):
    return sorted((" ".join(row["overrides"]), row["seeds"]) for row in rows)


def test_labels_are_what_was_typed_and_differs(write_run, report):
    rainbow = {"preset.name": "rainbow", "agent.name": "c51", "agent.atoms": 51, "buffer.prioritized": True}
    both = {"buffer.prioritized": True, "buffer.nstep": True, "buffer.n_step": 3, "optimizer.lr": 0.001}
    write_run(typed=["total_steps=1e3"])
    write_run(typed=["total_steps=1e3", "preset=rainbow"], values=rainbow)
    write_run(typed=["total_steps=1e3", "optimizer.lr=1e-3", "buffer=[nstep,prioritized]"], values=both)
    assert labels(report()[0]) == [("", 1), ("buffer=[prioritized,nstep] optimizer.lr=0.001", 1), ("preset=rainbow", 1)]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("run_dir", "a"),
        ("checkpoint.every", 5),
        ("env.parallel", True),
        ("eval.every", 7),
        ("buffer.priority.alpha", 1),
    ],
)
def test_keys_that_cannot_change_a_result_do_not_split(write_run, report, key, value):
    write_run(seed=0)
    write_run(seed=1, typed=[f"{key}={value}"], values={key: value})
    assert labels(report()[0]) == [("", 2)]


def test_speed_keys_split_when_speed_is_the_metric(write_run, report):
    for threads in (1, 2):
        write_run(typed=[f"threads={threads}"], values={"threads": threads}, train_seconds=10 / threads)
    rows, _ = report("--metric", "train_seconds")
    assert [(row["overrides"], row["iqm"]) for row in rows] == [(["threads=2"], 5), (["threads=1"], 10)]


def test_a_default_spelt_out_is_the_same_setting(write_run, write_lr, report):
    write_run(seed=5)
    write_lr(0.01, [1])
    write_lr(0.5, [1])
    assert labels(report()[0]) == [("optimizer.lr=0.01", 2), ("optimizer.lr=0.5", 1)]


def test_differences_that_nobody_typed_still_split(write_run, report):
    write_run()
    write_run(values={"optimizer.lr": 0.5})
    write_run(values={"agent.name": "c51", "agent.atoms": 51})
    expected = ["agent=c51", "agent=dqn optimizer.lr=0.01", "agent=dqn optimizer.lr=0.5"]
    assert [name for name, _ in labels(report()[0])] == expected


@pytest.mark.parametrize("typed", [True, False])
def test_an_envs_tuning_does_not_split_a_setting(write_run, report, typed):
    for env, lr in [("A-v0", 0.1), ("B-v0", 0.2)]:
        for buffer in ("uniform", "nstep"):
            values = {"optimizer.lr": lr, "buffer.nstep": buffer == "nstep"}
            write_run(env=env, typed=[f"buffer={buffer}", f"optimizer.lr={lr}"] * typed, values=values)
    assert labels(row for row in report()[0] if row["envs"] == 2) == [("buffer=nstep", 1), ("buffer=uniform", 1)]


def test_a_value_that_is_one_envs_default_stays_its_own_setting(write_run, write_lr, report):
    for env, tuned in [("A-v0", 0.1), ("B-v0", 0.2)]:
        write_run(env=env, values={"optimizer.lr": tuned})
        write_lr(0.1, [1], env=env)
    assert labels(row for row in report()[0] if row["envs"] == 2) == [("", 1), ("optimizer.lr=0.1", 1)]


def test_different_agents_on_different_envs_are_not_pooled(write_run, report):
    write_run(env="A-v0")
    write_run(env="B-v0", typed=["agent=c51"], values={"agent.name": "c51"})
    assert [(row["env"], row["overrides"]) for row in report()[0]] == [("A-v0", []), ("B-v0", ["agent=c51"])]


def test_env_arguments_make_tasks_and_not_settings(write_run, report):
    for size in (5, 9):
        write_run(env="Maze-v0", typed=[f"+env.kwargs.size={size}"], values={"env.kwargs.size": size})
    rows, _ = report()
    assert [(row["env"], row["overrides"]) for row in rows] == [
        ("Maze-v0 size=5", []),
        ("Maze-v0 size=9", []),
        (None, []),
    ]


def test_overlap_changes_what_is_learned_and_so_splits(write_run, report):
    for value in (True, False):
        write_run(typed=[f"overlap={value}"], values={"overlap": value})
    assert labels(report()[0]) == [("overlap=false", 1), ("overlap=true", 1)]
