import pytest
import yaml

from dqn_runner.errors import InputError
from dqn_runner.run.configure import compose

RECIPE = "# @package _global_\nseed: 7\nenv:\n  id: Café-v0\noptimizer:\n  lr: 5e-4\n"


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        RECIPE,
        RECIPE.encode("utf-8-sig"),
        RECIPE.encode("utf-16"),
        RECIPE.replace("\n", "\r\n"),
        "# My recipe\n\n" + RECIPE,
        "---\n" + RECIPE.replace("_global_", "_global_  # the top level"),
    ],
)
def test_however_the_file_was_saved(tmp_path, write, content):
    write("experiment/mine.yaml", content)
    config = compose(["+experiment=mine"], [tmp_path])
    assert (config.seed, config.env.id, config.optimizer.lr) == (7, "Café-v0", 5e-4)


@pytest.mark.parametrize("name", ["maze.yaml", "maze.yml", "cartpole.yaml"])
def test_an_env_file_is_read_whatever_its_name(tmp_path, write, name):
    write(f"env/{name}", "id: Maze-v0\ntuned: {adam: {lr: 0.25}, when: {qr: {adam: {lr: 0.5}}}}")
    env = f"env={name.split('.')[0]}"
    assert compose([env], [tmp_path]).optimizer.lr == 0.25
    assert compose([env, "agent=qr"], [tmp_path]).optimizer.lr == 0.5


@pytest.mark.parametrize(
    ("typed", "gamma"), [("", 0.1), ("buffer=nstep", 0.1), ("agent=qr", 0.2), ("agent=qr buffer=nstep", 0.3)]
)
def test_an_inner_condition_needs_the_outer_one_too(tmp_path, write, typed, gamma):
    inner = "when: {nstep: {agent: {gamma: 0.3}}}"
    write(
        "env/maze.yaml",
        f"id: Maze-v0\ntuned: {{agent: {{gamma: 0.1}}, when: {{qr: {{{inner}, agent: {{gamma: 0.2}}}}}}}}",
    )
    assert compose(["env=maze", *typed.split()], [tmp_path]).agent.gamma == gamma


@pytest.mark.parametrize(
    "defaults",
    ["[config, override env: pong, _self_]", "[env: pong]", "[_self_, override /env: pong]"],
)
@pytest.mark.parametrize(("file", "name"), [("mine.yaml", "mine"), ("mine.yml", "mine.yml"), ("config.yaml", None)])
def test_a_top_level_file_builds_on_the_built_in_one(tmp_path, write, defaults, file, name):
    write(file, f"defaults: {defaults}\nseed: 7\ntotal_steps: 99")
    config = compose(["seed=8"], [tmp_path], name)
    assert (config.env.name, config.seed, config.total_steps) == ("pong", 8, 99)


def test_typing_beats_a_top_level_files_choices(tmp_path, write):
    write("config.yaml", "defaults: [env: pong, size: small]")
    write("size/small.yaml", "# @package _global_\nseed: 1")
    write("size/large.yaml", "# @package _global_\nseed: 2")
    config = compose(["env=breakout", "size=large"], [tmp_path])
    assert (config.env.name, config.seed) == ("breakout", 2)


def test_a_runs_config_file_repeats_it(write):
    config = compose(["env=pong", "agent=c51", "optimizer=sgd", "buffer=nstep"])
    path = write("config.yaml", yaml.safe_dump(config.to_dict()))
    assert compose([], config_name=str(path)) == config
    with pytest.raises(InputError, match="agent=qr conflicts with"):
        compose(["agent=qr"], config_name=str(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id: A-v0\nkwargs:\n\tsize: 3", "line 3: not valid YAML"),
        ("id: A-v0\n# café".encode("latin-1"), "this is not UTF-8"),
        ("id: A-v0\nid: B-v0", "duplicate key id"),
        ("id: [A-v0", "not valid YAML"),
        ("id:A-v0", "a space after each colon"),
        ("id: A-v0\nframestack: 4", "Did you mean env.frame_stack?"),
        ("id: A-v0\nframe_stack: 0", "env.frame_stack cannot take 0"),
        ("id: A-v0\nagent: {gamma: 0.9}", "go under 'tuned:'"),
        ("id: A-v0\ntuned: {agent: {gama: 0.9}}", "Did you mean agent.gamma?"),
        ("id: A-v0\ntuned: {agent.gamma: 0.9}", "nest its parts"),
        ("id: A-v0\ntuned: {optimizer: {lr: 0.1}}", "adam.lr"),
        ("id: A-v0\ntuned: {seed: 1}", "seed cannot be tuned"),
        ("id: A-v0\ntuned: {when: {c15: {num_envs: 2}}}", "'c15' is not an option"),
        ("id: A-v0\ntuned: {when: {c51: {when: {hre: {num_envs: 2}}}}}", "'hre' is not an option"),
        ("id: A-v0\ntuned: {when: {c51: {adam: {lrr: 2}}}}", "Did you mean adam.lr?"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, write, content, message):
    path = write("env/mine.yaml", content)
    with pytest.raises(InputError) as refusal:
        compose(["env=mine"], [tmp_path])
    assert str(path) in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("defaults: [env: pnog]", "Did you mean pong?"),
        ("env: pong", "defaults: [env: pong]"),
        ("optimizer.lr: 0.1", "nest its parts"),
        ("defaults: pong", "must be a list"),
    ],
)
def test_a_faulty_top_level_file(tmp_path, write, content, message):
    write("config.yaml", content)
    with pytest.raises(InputError) as refusal:
        compose([], [tmp_path])
    assert message in str(refusal.value)


def test_missing_or_ambiguous_files(tmp_path, write):
    write("env/mine.yaml", "id: A-v0")
    write("env/mine.yml", "id: B-v0")
    write("env/pong.yaml", "defaults: [pong]")
    write("recipe.yaml", "seed: 1")
    with pytest.raises(InputError, match="have the same name"):
        compose(["env=mine"], [tmp_path])
    with pytest.raises(InputError, match="includes its own file"):
        compose(["env=pong"], [tmp_path])
    with pytest.raises(InputError, match="is not a folder"):
        compose([], [tmp_path / "absent"])
    with pytest.raises(InputError, match="Did you mean recipe"):
        compose([], [tmp_path], "recipie")
