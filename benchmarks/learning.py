"""Runs the learning experiments and writes docs/results.md.

    python -m benchmarks.learning [--jobs N] [--missing] [--page-only] [TABLE or ROW ...]

Finished runs are kept and stopped ones resume, so the command can be repeated. A run whose settings have changed
starts again.
"""

import argparse
import json
import multiprocessing
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks.baseline import name_of, run_sb3
from benchmarks.experiments import FOLDER, TABLES, Row, Table
from benchmarks.hardware import hardware
from benchmarks.records import Record, keep, read_records
from benchmarks.results_page import write_page
from dqn_runner import train
from dqn_runner.config.resume import differences
from dqn_runner.run.configure import compose
from dqn_runner.storage.folder import RunFolder


def run_and_measure(job: tuple[str, Row, int]) -> Record:
    table_name, row, seed = job
    folder = RunFolder(FOLDER / row.name / str(seed))
    overrides = [*row.overrides.split(), f"seed={seed}"]
    if folder.exists() and any(differences(folder.read_config(), compose(overrides))):
        shutil.rmtree(folder.path)
    timed = folder.path.with_suffix(".seconds")
    if folder.exists():
        summary = train([f"resume={folder.path}"], quiet=True)
    else:
        timed.unlink(missing_ok=True)
        started = time.perf_counter()
        summary = train([*overrides, f"run_dir={folder.path}"], quiet=True)
        timed.write_text(f"{time.perf_counter() - started:.1f}")
    seconds, wall = round(summary["train_seconds"], 1), float(timed.read_text()) if timed.exists() else None

    table = next(table for table in TABLES if table.name == table_name)
    measured = {name: round(read(folder.path), 2) for name, read in table.columns.items()}
    logged = map(json.loads, (folder.path / "metrics.jsonl").read_text().splitlines())
    curve = [(line["step"], round(line[table.curve], 2)) for line in logged if table.curve in line]
    if curve and curve[-1][0] < summary["steps"] and summary.get(table.curve) is not None:  # the closing evaluation
        curve.append((summary["steps"], round(summary[table.curve], 2)))
    return Record(row.name, seed, hardware(), summary["steps"], seconds, measured, curve, wall)


def jobs(table: Table, names: list[str], skip: set[tuple[str, int]]) -> Iterator[tuple[str, Row, int]]:
    """Every row's first seed comes before any second one."""
    rows = [row for row in table.rows if not names or table.name in names or row.name in names]
    for seed in sorted({seed for row in rows for seed in row.all_seeds}):
        yield from ((table.name, row, seed) for row in rows if seed in row.all_seeds and (row.name, seed) not in skip)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"rows, or tables: {', '.join(table.name for table in TABLES)}")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--missing", action="store_true", help="run only what has no figures yet")
    parser.add_argument(
        "--page-only", action="store_true", help="write the page from the figures kept, and run nothing"
    )
    arguments = parser.parse_args()
    known = {table.name for table in TABLES} | {row.name for table in TABLES for row in table.rows}
    if unknown := set(arguments.names) - known:
        parser.error(f"no table or row is called {', '.join(sorted(unknown))}")

    skip = {(record.row, record.seed) for record in read_records() if arguments.missing}
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for table in [] if arguments.page_only else TABLES:
            wanted = list(jobs(table, arguments.names, skip))
            if wanted and table.on_gpu and not torch.cuda.is_available():
                print(f"The table {table.name} is left as it is: it needs a CUDA device.")
            elif wanted:
                table.prepare()
                for record in (map if table.alone else pool.map)(run_and_measure, wanted):
                    keep(record)
                    print(f"{record.row}/{record.seed}: {record.measured} at step {record.steps:,}", flush=True)
                known_rows = {record.row for record in read_records()}
                peers = {row for _, row, _ in wanted if row.beside_sb3 and name_of(row) not in known_rows}
                for record in pool.map(run_sb3, peers):
                    keep(record)
    write_page(Path("docs/results.md"), read_records())


if __name__ == "__main__":
    main()
