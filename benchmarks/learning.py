"""Runs the learning experiments and writes docs/results.md.

    python -m benchmarks.learning [--jobs N] [--page-only] [TABLE or ROW ...]

Finished runs are kept and stopped ones resume, so the command can be repeated. A run whose settings have changed
starts again.
"""

import argparse
import json
import multiprocessing
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.experiments import FOLDER, TABLES, Row, Table
from benchmarks.results_page import write_page
from dqn_runner import train
from dqn_runner.config.compose import compose
from dqn_runner.runs.folder import RunFolder


def run_and_measure(job: tuple[str, Row, int]) -> str:
    table_name, row, seed = job
    folder = RunFolder(FOLDER / row.name / str(seed))
    overrides = [*row.overrides.split(), f"seed={seed}"]
    if folder.exists() and folder.read_config() != compose(overrides):
        shutil.rmtree(folder.path)
    summary = train(
        [f"resume={folder.path}"] if folder.exists() else [*overrides, f"run_dir={folder.path}"], quiet=True
    )

    columns = next(table for table in TABLES if table.name == table_name).columns
    file = folder.path / "measured.json"
    measured = json.loads(file.read_text()) if file.exists() else {}
    measured = {name: measured[name] if name in measured else read(folder.path) for name, read in columns.items()}
    file.write_text(json.dumps(measured))
    return f"{row.name} seed {seed}: {measured}, {summary['steps']:,} steps in {summary['train_seconds']:.0f} s"


def jobs(table: Table, names: list[str]) -> Iterator[tuple[str, Row, int]]:
    for row in table.rows:
        if not names or table.name in names or row.name in names:
            yield from ((table.name, row, seed) for seed in range(row.seeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"rows, or tables: {', '.join(table.name for table in TABLES)}")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--page-only", action="store_true", help="write the page from the runs that there are")
    arguments = parser.parse_args()
    known = {table.name for table in TABLES} | {row.name for table in TABLES for row in table.rows}
    if unknown := set(arguments.names) - known:
        parser.error(f"no table or row is called {', '.join(sorted(unknown))}")

    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for table in [] if arguments.page_only else TABLES:
            if wanted := list(jobs(table, arguments.names)):
                table.prepare()
                for line in pool.map(run_and_measure, wanted):
                    print(line, flush=True)
    if arguments.page_only or not arguments.names:  # a page from some runs alone would drop the others' figures
        write_page(Path("docs/results.md"))


if __name__ == "__main__":
    main()
