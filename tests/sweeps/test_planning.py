"""Everything about a sweep that is decided before a job starts."""

import json
import math
from pathlib import Path

import pytest

from dqn_runner.analysis.atari import random_and_human
from dqn_runner.config.library import Library
from dqn_runner.errors import InputError
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.manifest import Manifest
from dqn_runner.sweeps import plan, settings
from dqn_runner.sweeps.axes import grid
from dqn_runner.sweeps.launchers import processes
from dqn_runner.sweeps.plan import OBJECTIVES, first_selection, new_sweep
from dqn_runner.sweeps.resume import amend_sweep
from dqn_runner.sweeps.search import Search
from dqn_runner.sweeps.trials import point, read_trials


def plan_of(typed, library=None):
    library, texts = library or Library(), typed.split()
    made = plan.new_sweep(library, texts, plan.first_selection(library, texts))
    made.add(made.jobs(list(grid(made.axes()))) if made.manifest.sweeper["name"] == "basic" else made.corners()[:0])
    return made


def planned(typed):
    return plan_of(typed).manifest


def test_jobs_come_in_hydras_order_with_their_resolved_configs():
    jobs = planned("buffer=uniform,[prioritized,nstep] seed=range(2) total_steps=1e3").jobs
    assert [job.folder for job in jobs] == ["0", "1", "2", "3"]
    assert [(job.config["buffer"]["n_step"], job.config["seed"]) for job in jobs] == [(1, 0), (1, 1), (3, 0), (3, 1)]
    assert jobs[3].overrides == ["buffer=[prioritized,nstep]", "seed=1", "total_steps=1e3"]


def test_an_options_key_reaches_only_its_jobs():
    jobs = planned("agent=dqn,c51 agent.atoms=11,21").jobs
    assert [job.config["agent"].get("atoms") for job in jobs] == [None, 11, 21]


def test_a_key_is_idle_only_if_no_job_reads_it():
    assert plan_of("buffer=uniform,prioritized buffer.priority.beta=1").warnings == []
    assert "no effect" in plan_of("buffer=uniform,nstep buffer.priority.beta=1").warnings[0]


def test_a_file_can_hold_the_whole_sweep(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "defaults: [override hydra/launcher: joblib]\n"
        "hydra: {launcher: {n_jobs: 3}, sweep: {dir: 'out/${env.name}'}, sweeper: {params: {optimizer.lr: '0.1,0.2'}}}"
    )
    made = plan_of("optimizer=glob(adam*)", Library([tmp_path]))
    manifest = made.manifest
    assert made.folder == Path("out/cartpole")
    assert manifest.launcher == {"name": "joblib", "n_jobs": 3}
    assert [job.config["optimizer"]["lr"] for job in manifest.jobs] == [0.1, 0.1, 0.2, 0.2]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("agent.gamma=0.9,9", "In the job with agent.gamma=9: agent.gamma cannot take 9"),
        ("buffer=uniform,priortized", "Did you mean prioritized?"),
        ("agent=dqn,qr agent.atoms=11", "only exists with agent=c51"),
        ("seed=1,2 seed=3", "set the same key"),
        ("hydra.launcher=joblib", "hydra/launcher=joblib"),
        ("seed=range(0)", "no values"),
        ("seed=1,2 agent=dqn,qr hydra.sweep.subdir=${seed}", "Two jobs would share the folder 1"),
        ("seed=1,2 hydra.sweep.subdir=../${seed}", "cannot be a job's folder"),
        ("hydra.job.chdir=true,false", "cannot be swept"),
        ("seed=range(1000000000)", "more than 10,000 jobs"),
        ("optimizer.lr=interval(0.1,1)", "hydra/sweeper=optuna"),
        ("seed=1,2 run_dir=out/${seed}", "hydra.sweep.dir"),
        ("hydra.launcher.n_jobs=2", "It belongs to hydra/launcher=joblib"),
        ("hydra/launcher=joblib hydra.launcher.njobs=2", "Did you mean n_jobs?"),
        ("hydra/launcher=joblib hydra.launcher.n_jobs=two", "hydra.launcher.n_jobs cannot take 'two'"),
        ("hydra/sweeper=optuna agent.gamma=interval(0.5,1.5)", "agent.gamma cannot take 1.5"),
        ("hydra/sweeper=optuna seed=1,2 objective=eval_return_men", "Did you mean eval_return_mean?"),
        ("hydra/sweeper=optuna seed=1,2 eval.episodes=0", "eval.episodes"),
    ],
)
def test_bad_sweeps_are_refused(typed, message):
    with pytest.raises(InputError) as refusal:
        planned(typed)
    assert message in str(refusal.value)


def test_a_resume_may_retype_the_command_and_change_every_job():
    typed = "agent=dqn,c51 seed=0,1 total_steps=2000 hydra/launcher=joblib hydra.launcher.n_jobs=2"
    manifest = planned(typed)
    amend_sweep(manifest, typed.split(), Path("S"))
    assert manifest == planned(typed)
    amend_sweep(manifest, ["total_steps=3000", "hydra/launcher=basic"], Path("S"))
    other = planned("agent=dqn,c51 seed=0,1 total_steps=3000")
    assert (manifest.jobs, manifest.overrides, manifest.launcher) == (other.jobs, other.overrides, other.launcher)


@pytest.mark.parametrize(
    "typed", ["optimizer.lr=0.1", "seed=1,2", "seed=1", "hydra.sweep.dir=T", "hydra/sweeper=optuna"]
)
def test_a_resume_cannot_make_it_another_sweep(typed):
    with pytest.raises(InputError, match=r"cannot change on resume|not the sweep being resumed"):
        amend_sweep(planned("optimizer.lr=0.1,0.2"), [typed], Path("S"))


@pytest.mark.parametrize(
    ("text", "message"), [('{"jobs": [', "is damaged"), (json.dumps({"format_version": 3}), "Upgrade")]
)
def test_an_unreadable_manifest(tmp_path, text, message):
    (tmp_path / "sweep.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Manifest.read(tmp_path)


def test_cores_and_gpus_are_shared_out():
    shares = [processes.share(slot, 3, 8, ["4", "5"], "auto") for slot in range(3)]
    assert [share["DQN_RUNNER_CORES"] for share in shares] == ["2", "2", "2"]
    assert [share["CUDA_VISIBLE_DEVICES"] for share in shares] == ["4", "5", "4"]
    assert processes.share(3, 4, 2, ["4", "5"], "cuda:1") == {"DQN_RUNNER_CORES": "1"}


@pytest.mark.parametrize(("direction", "best"), [("maximize", -1), ("minimize", -5)])
def test_a_search_moves_in_its_direction(tmp_path, direction, best):
    made = plan_of(
        f"hydra/sweeper=optuna hydra.sweeper.direction={direction} hydra.sweeper.sampler.n_startup_trials=6 "
        "hydra.sweeper.n_trials=16 hydra.sweeper.params.optimizer.lr=tag(log,interval(1e-5,1e-1)) num_envs=range(2,8,2)"
    )
    search = Search(settings.read_sweeper(made.manifest.sweeper), made)
    while batch := search.next_jobs(trials := read_trials(made.manifest, tmp_path)):
        made.add(batch)
        for job in batch:
            (tmp_path / job.folder).mkdir()
            score = math.log10(job.config["optimizer"]["lr"])
            RunFolder(tmp_path / job.folder).write_summary({"status": "finished", "eval_return_mean": score})
    assert len(trials) == 16
    assert {job.config["num_envs"] for job in made.manifest.jobs} <= {2, 4, 6}
    assert sorted(abs(trial.score - best) for trial in trials[-5:])[2] < 0.7


@pytest.mark.parametrize(
    ("objective", "followed"),
    [("eval_return_std", 2), ("eval_length_mean", 3), ("best_eval_return_mean", 1), ("train_seconds", 1)],
)
def test_a_pruner_follows_the_objectives_own_curve(objective, followed):
    line = {"step": 104, "eval_return_mean": 1, "eval_return_std": 2, "eval_length_mean": 3}
    assert objective in OBJECTIVES
    assert point(line, {"objective": objective, "eval": {"every": 50}}) == (100, followed)


@pytest.mark.parametrize(
    ("suite", "tasks", "steps"),
    [("atari100k", 26, 1e5), ("atari57", 57, 5e7), ("atari5", 5, 5e7), ("minatar", 5, 5e6), ("classic", 4, None)],
)
def test_a_suite_has_a_job_for_each_task_under_its_protocol(suite, tasks, steps):
    library, texts = Library(), [f"suite={suite}", "preset=nature", "seed=0,1"]
    planned = new_sweep(library, texts, first_selection(library, texts))
    configs = [job.config for job in planned.jobs(list(grid(planned.axes())))]
    ids = {config["env"]["id"] for config in configs}
    assert (len(configs), len(ids)) == (2 * tasks, tasks)
    assert steps is None or {config["total_steps"] for config in configs} == {steps}
    if "atari" in suite:
        assert all(random_and_human({"id": each}) for each in ids)
        assert {config["env"]["sticky"] for config in configs} == {0 if suite == "atari100k" else 0.25}
