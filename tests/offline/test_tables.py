"""Tables as people have them."""

import csv
import datetime

import duckdb
import numpy as np
import pytest

from dqn_runner import load_policy
from dqn_runner.errors import InputError
from dqn_runner.offline.reading import read_logs
from dqn_runner.replay.windows import LAST, NO_BOOTSTRAP
from dqn_runner.run.configure import compose

CLEAN = """episode,time,size,kind,action,reward,terminated
7,2,30,b,no,3.5,1
7,0,10,a,yes,1,0
9,0,40,a,no,4,0
7,1,20,b,yes,2,0
9,1,50,b,no,5,0
"""


def read(tmp_path, text, *typed, name="log.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_logs(compose(["env=logs", f"data.path={tmp_path / name}", *typed]), None, lambda _: None)


def steps(logs):
    """Size, action, reward, and the next size unless it was the end."""
    size = logs.frames["numbers"][:, 0]
    return sorted(
        (size[i], logs.actions[i], logs.rewards[i], None if logs.flags[i] == NO_BOOTSTRAP else size[i + 1])
        for i in np.flatnonzero(logs.flags != LAST)
    )


BY_HAND = [(10, 1, 1, 20), (20, 1, 2, 30), (30, 0, 3.5, None), (40, 0, 4, 50)]


def with_times(*times):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    return "\n".join(",".join([a, times[int(b)] if b.isdigit() else b, *rest]) for a, b, *rest in rows)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN + ",,,,,,\n\n",
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
        CLEAN.replace("7,2", "7.0,2"),
        "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
        with_times("9", "10", "100"),
        with_times("2023-12-31", "2024-01-01 08:00", "2024-01-01T07:00:00-05:00"),
        with_times("31/12/2023", "2/1/2024", "1/2/2024"),
        with_times("12/31/23 9:00 AM", "12/31/23 1:00 PM", "1/1/24 1:00 AM"),
        with_times("31.12.2023", "02.01.2024", "01.02.2024"),
    ],
)
def test_every_spelling_gives_the_same_steps(tmp_path, text):
    logs = read(tmp_path, text, name="log [1].csv")
    assert steps(logs) == BY_HAND
    assert logs.frames["numbers"].shape[1] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("40", "n/a"), "line 4: 'size' is 'n/a'"),
        (CLEAN.replace("\n9,0,40", "\n\n9,0,"), "line 5: 'size' is empty"),
        (CLEAN.replace("3.5", '"3,5"'), "line 2: 'reward' is '3,5'"),
        (CLEAN.replace("0,a", "0 €,a").replace("0,b", "0 €,b"), "line 2: 'size'"),
        (CLEAN.replace("40", "inf"), "line 4: 'size'"),
        (CLEAN + "Total,,150,,,15.5,1\n", "line 7"),
        (CLEAN.replace("9,1", "9,0"), "line 6: 'time'.*line 4"),
        (CLEAN.replace("1,0\n", "1,1\n"), "line 3: 'terminated'.*goes on"),
        (CLEAN.replace("5,1", "5,2"), "line 2: 'terminated'"),
        (CLEAN.replace("reward", "rewards"), "no column 'reward'. Did you mean rewards"),
        (CLEAN.replace("kind", "next_size"), "only after the decision"),
        (CLEAN.replace("yes", "no"), "no choice"),
        (CLEAN.replace("\n9,", "\n1.23E+15,"), "line 4: 'episode'.*rounded"),
        (with_times("01/02/2024", "02/01/2024", "03/03/2024"), "Day and month"),
        (CLEAN.replace(",a,", ",é,").encode("cp1252"), "UTF-8"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "log.csv"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_parquet_with_its_own_types(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN)
    typed = f"DATE '{datetime.date(2024, 1, 1)}' + time::INT AS time, terminated::BOOLEAN AS terminated"
    duckdb.sql(f"SELECT * REPLACE ({typed}), ['yes', action] AS allowed FROM '{tmp_path}/log.csv'").write_parquet(
        str(tmp_path / "log.parquet")
    )
    logs = read(tmp_path, (tmp_path / "log.parquet").read_bytes(), name="log.parquet")
    assert steps(logs) == BY_HAND
    assert (logs.frames["action_mask"][:, 0] == (logs.actions == 0)).all()


def test_without_episodes_flags_divide_the_rows_and_else_each_stands_alone(tmp_path):
    assert steps(read(tmp_path, "size,action,reward,terminated\n1,0,5,0\n2,1,6,1\n3,0,7,1\n")) == [
        (1, 0, 5, 2),
        (2, 1, 6, None),
        (3, 0, 7, None),
    ]
    assert steps(read(tmp_path, "size,action,reward\n1,0,5\n2,1,6\n")) == [(1, 0, 5, None), (2, 1, 6, None)]


def test_cut_offs_do_not_make_ends_look_common(tmp_path):
    rng, rows = np.random.default_rng(0), ["episode,size,action,reward,terminated"]
    for episode in range(6000):
        for time in range(2):
            rows.append(f"{episode},1,{time},1,{(ends := int(rng.random() < 0.3))}")
            if ends:
                break
    flags = read(tmp_path, "\n".join(rows)).flags
    assert np.mean(flags[flags != LAST] == NO_BOOTSTRAP) == pytest.approx(0.3, abs=0.02)  # as they come, 0.42


@pytest.mark.parametrize("dropped", [(), ("episode", "time", "terminated")])
def test_the_order_of_the_rows_changes_nothing(table, tmp_path, learn, dropped):
    rows, found = list(csv.DictReader(table.read_text().splitlines())), []
    for name, order in (("a", rows), ("b", rows[::-1])):
        with (tmp_path / f"{name}.csv").open("w") as file:
            writer = csv.DictWriter(file, [key for key in rows[0] if key not in dropped], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(order)
        found.append(learn(tmp_path / f"{name}.csv", name=name))
    assert found[0]["weights_sha256"] == found[1]["weights_sha256"]
    assert found[0]["logged_return"] == found[1]["logged_return"]


def test_a_policy_takes_a_row_and_answers_in_the_tables_words(tmp_path, learn, capsys):
    rows = "".join(f"{zip_code},{price},{price},5|10|15\n" for zip_code in (101, 202) for price in (5, 10, 15))
    (tmp_path / "log.csv").write_text("zip,price,profit,allowed\n" + rows * 5)
    learn(
        tmp_path / "log.csv", "data.action=price data.reward=profit data.categories=[zip] total_steps=300", quiet=False
    )
    assert "zip: seen, as 2 categories (101, 202)" in "".join(capsys.readouterr())
    policy = load_policy(tmp_path / "run")
    assert policy.act({"zip": 101, "allowed": [5, 10, 15]}) == 15
    assert policy.act({"zip": "202", "allowed": "5|10", "other": 1}) == 10
    for row, message in (({"zip": 303}, "never seen"), ({}, "lacks zip")):
        with pytest.raises(InputError, match=message):
            policy.act(row)


@pytest.mark.parametrize("other", ["Caf\u00e9", "cafe\u0301"])
def test_one_label_in_two_spellings_is_refused(tmp_path, learn, other):
    (tmp_path / "log.csv").write_text(f"x,action,reward\na,caf\u00e9,1\nA,caf\u00e9,1\na,{other},1\na,tea,0\n")
    with pytest.raises(InputError, match=r"line 4: 'action' is .* Spell them alike"):
        learn(tmp_path / "log.csv")


def test_ends_that_would_all_be_given_up_are_refused(tmp_path):
    rows = "".join(f"{e},1,{t % 2},{(won := int(t == 2 and e % 2))},{won}\n" for e in range(40) for t in range(3))
    with pytest.raises(InputError, match="mark their last rows as terminated"):
        read(tmp_path, "episode,size,action,reward,terminated\n" + rows)
