"""What a person sees of a run: a progress bar on a terminal or in a notebook, plain lines elsewhere, and `run.log`."""

import html
import math
import sys
import time
import traceback
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn

from dqn_runner.system.streams import console, heard_or_not

LINE_SECONDS = 10


class Display:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._console = console(sys.stdout)
        self._bar: Progress | None = None
        self._cell: Any = None
        self._log: Path | None = None
        self._early: list[str] = []
        self._last_line = -math.inf

    def log_to(self, path: Path) -> None:
        """Start the log, with what was said before the run had a folder."""
        self._log = path
        for message in self._early:
            self.log(message)

    def log(self, message: str) -> None:
        if self._log is None:
            self._early.append(message)
            return
        with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"[{datetime.now():%Y-%m-%d %H:%M:%S}] {message}\n")

    def log_traceback(self, error: BaseException) -> None:
        self.log("".join(traceback.format_exception(error)))

    def say(self, message: str) -> None:
        self.log(message)
        if not self._quiet:
            with heard_or_not(sys.stdout):
                self._console.print(message, soft_wrap=True) if self._bar else print(message, flush=True)

    def warn(self, message: str) -> None:
        self.note(message, "Warning")

    def note(self, message: str, label: str = "Note") -> None:
        """Shown by a quiet run too."""
        self.log(f"{label}: {message}")
        with heard_or_not(sys.stderr):
            print(f"{label}: {message}", file=sys.stderr, flush=True)

    def progress(self, step: int, total: int, rate: float, recent_return: float | None) -> None:
        left = timedelta(seconds=round(max(0, total - step) / rate)) if rate else "?"
        score = "-" if recent_return is None else f"{recent_return:,.2f}"
        text = f"step {step:,}/{total:,}  {rate:,.0f} steps/s  return {score}  time left {left}"
        self.show_progress(step, total, text)

    def show_progress(self, done: int, total: int, text: str) -> None:
        if self._console.is_jupyter and not self._quiet:
            self._show_in_cell(done, total, text)
        elif self._console.is_terminal and not self._quiet:
            if self._bar is None:
                columns = BarColumn(20), TextColumn("{task.description}", markup=False)
                self._bar = Progress(*columns, console=self._console, auto_refresh=False)
                self._bar.add_task(text)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], description=text, completed=done, total=total, refresh=True)
        if time.monotonic() - self._last_line >= LINE_SECONDS or done >= total:
            self._last_line = time.monotonic()
            self.log(text) if self._bar or self._cell else self.say(text)

    def _show_in_cell(self, done: int, total: int, text: str) -> None:
        """One output that changes in place. Rich's bar would need ipywidgets."""
        from IPython.display import display

        bar = f'<progress value="{done}" max="{total}"></progress> <code>{html.escape(text)}</code>'
        content = {"text/plain": text, "text/html": bar}
        if self._cell is None:
            self._cell = display(content, raw=True, display_id=True)
        else:
            self._cell.update(content, raw=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
