"""docs/results.md, from the records of the learning experiments."""

from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

from benchmarks.baseline import name_of
from benchmarks.experiments import TABLES, Table
from benchmarks.records import Record

INTRODUCTION = """# Learning results

`make results` runs these experiments and writes this page; `make results ARGS=fetch` runs one table.
Each row is `dqn-run` with the overrides shown and seeds from 0 up, unless its table says otherwise. Settings were
tuned on seeds from 100 up. A cell has the median, and then each seed's value. Curves show each seed's evaluations.

Each run had {hardware}; `benchmarks/results.jsonl` says which.
Times are training time, on one thread and with other runs beside it unless a table says otherwise. Wall time adds
set-up and evaluations. They show what a run costs, at most.
[benchmarks.md](benchmarks.md) has the speed of a run that has the machine to itself.
"""


def write_page(page: Path, records: list[Record]) -> None:
    sections = [INTRODUCTION.format(hardware=" or ".join(sorted({record.hardware for record in records})))]
    for table in TABLES:
        runs = {
            row.name: [run for run in records if run.row == row.name and run.seed in row.all_seeds]
            for row in table.rows
        }
        sections.append(f"## {table.title}\n\n{table.method}\n\n{_markdown(table, runs, records)}")
        if _plot(table, runs, page.parent / "images" / f"{table.name}.png"):
            sections.append(f"![Learning curves](images/{table.name}.png)\n")
    page.write_text("\n".join(sections))


def _markdown(table: Table, records: dict[str, list[Record]], every: list[Record]) -> str:
    referenced, compared = any(row.reference for row in table.rows), any(row.beside_sb3 for row in table.rows)
    walled = any(run.wall for runs in records.values() for run in runs)
    header = [
        "Overrides",
        *table.columns,
        "Steps",
        *["Time, s", "Wall time, s"] * walled,
        *["SB3: return; time, s"] * compared,
        *(["Reference"] if referenced else []),
    ]
    lines = [header, ["---"] * len(header)]
    for row in table.rows:
        runs = records[row.name]
        cells = [_cell([run.measured[key] for run in runs], "{:,.4g}") for key in table.columns]
        cells.append(_cell([run.steps / 1000 for run in runs], "{:,g}k"))
        if walled:
            cells.append(f"{median(run.seconds for run in runs):,.0f}" if runs else "")
            walls = [run.wall for run in runs if run.wall]
            cells.append(f"{median(walls):,.0f}" if walls else "")
        if compared:
            peer = next((run for run in every if run.row == name_of(row)), None)
            cells.append(f"{_cell([peer.measured['Return']], '{:,.4g}')}; {peer.seconds:.0f}" if peer else "not run")
        lines.append([f"`{row.overrides.strip()}`", *cells, *([row.reference] if referenced else [])])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(values: list[float], style: str) -> str:
    if not values:
        return "not run"
    each = [style.format(_rounded(value)) for value in values]
    if len(set(each)) == 1:
        return each[0] if len(each) == 1 else f"{each[0]} (all {len(each)})"
    return f"{style.format(_rounded(median(values)))} ({', '.join(each)})"


def _rounded(value: float) -> float:
    return round(value, 2 if abs(value) < 10 else 1)


def _plot(table: Table, records: dict[str, list[Record]], file: Path) -> bool:
    panels = list(dict.fromkeys(row.panel for row in table.rows if row.panel and records[row.name]))
    if not panels:
        return False
    figure = Figure(figsize=(min(12, 4.5 * len(panels)), 3), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        rows = [row for row in table.rows if row.panel == panel]
        for index, row in enumerate(rows):
            for seed, run in enumerate(records[row.name]):
                points = [(step / 1000, value) for step, value in run.curve]
                label = None if seed else row.name.partition("-")[2] or row.name
                axes.plot(*zip(*points, strict=True), ".-", color=f"C{index}", alpha=0.7, linewidth=1, label=label)
        axes.set(title=panel, xlabel="thousands of steps", ylabel=table.curve.removeprefix("eval_").replace("_", " "))
        axes.spines[["top", "right"]].set_visible(False)
        if len(rows) > 1:
            axes.legend(frameon=False, fontsize="small")
    file.parent.mkdir(exist_ok=True)
    figure.savefig(file, dpi=90)
    return True
