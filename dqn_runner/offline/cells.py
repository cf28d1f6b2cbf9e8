"""A CSV or Parquet file, read by DuckDB. Each method gives one column, or names the line that is wrong with it."""

import csv
import glob
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np

from dqn_runner.errors import InputError, import_extra, printable
from dqn_runner.system.resources import available_bytes

MOST_COLUMNS, MOST_CATEGORIES = 4096, 4096

_CSV = "$path, header = true, all_varchar = true, comment = '', hive_partitioning = false"
_UNNAMED = r"column\d+|Unnamed: \d+|__index_level_\d+__|_\d+"
_LIKE_A_NUMBER = r"[-+−(']?\p{Sc}?[\s\p{Z}]*[-+−]?[\d.,'’\s\p{Z}]*\d[\d.,]*[\s\p{Z}]*[%)\p{Sc}]?"
_HOURS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DATES = {"the day first": "%d{0}%m{0}{1}", "the month first": "%m{0}%d{0}{1}"}


@contextmanager
def opened(path: Path) -> Iterator["Table"]:
    duckdb = import_extra("duckdb", "tables", f"The table {path}")
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    try:
        with closing(duckdb.connect(config={**settings, "memory_limit": f"{available_bytes() // 2}B"})) as database:
            database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield Table(database, path)
    except (duckdb.OutOfMemoryException, MemoryError):
        raise InputError(f"{path} does not fit in memory. Use fewer of its episodes, or of its columns.") from None
    except duckdb.Error as error:
        cause = " ".join(re.split(r"Possible [fs]|The search space|\n\n|  file =", str(error), flags=re.I)[0].split())
        raise InputError(
            f"{path} cannot be read ({printable(cause[:400])}). Save it as Parquet, or as UTF-8 CSV with the names on "
            "its first line and as many cells on each of the others."
        ) from error


class Table:
    def __init__(self, database: Any, path: Path) -> None:
        self._database, self.path, self._is_csv = database, path, path.suffix.lower() not in (".parquet", ".pq")
        self._source = {"path": glob.escape(str(path.absolute()))}
        reader = f"read_csv({_CSV})" if self._is_csv else "read_parquet($path, hive_partitioning = false)"
        database.execute(f"CREATE TABLE cells AS FROM {reader}", self._source)
        names = [name for name, *_ in database.execute("DESCRIBE cells").fetchall()]
        if len(names) > MOST_COLUMNS:
            raise InputError(f"{path} has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}. Leave some out.")
        self._sql = {name.strip(): '"' + name.replace('"', '""') + '"' for name in names}
        self.names = list(self._sql)
        self.unnamed = [name for name in self.names if re.fullmatch(_UNNAMED, name)]
        filled = self._fetch(" OR ".join(f"{column} IS NOT NULL" for column in self._sql.values()))
        self._rows = np.flatnonzero(filled)  # a spreadsheet writes its empty rows too
        if not len(self._rows):
            raise InputError(f"{path} has no rows. Give the names on its first line, and a decision on each after it.")

    def __len__(self) -> int:
        return len(self._rows)

    def _fetch(self, expression: str) -> np.ndarray:
        return self._database.execute(f"SELECT {expression} AS x FROM cells").fetchnumpy()["x"]

    def _each(self, expression: str) -> np.ndarray:
        return self._fetch(expression)[self._rows]

    def _text(self, name: str) -> str:
        return f"trim(coalesce(CAST({self._sql[name]} AS VARCHAR), ''))"

    def _parsed(self, name: str) -> np.ndarray:
        """NaN where there is no number."""
        column = self._sql[name]
        flag = f"CASE lower({self._text(name)}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
        return self._each(f"coalesce(TRY_CAST({column} AS DOUBLE), {flag}, 'nan') + 0.0")

    def holds_numbers(self, name: str) -> bool:
        """Whether most of its values are written like numbers, so that any other is a slip."""
        text = self._text(name)
        like = "TRY_CAST(x AS DOUBLE) IS NOT NULL OR lower(x) IN ('true', 'false') OR regexp_full_match(x, $like)"
        sample = f"SELECT {text} AS x FROM cells WHERE {text} <> '' LIMIT 100000"
        share = self._database.execute(f"SELECT avg(({like})::INT) FROM ({sample})", {"like": _LIKE_A_NUMBER})
        return (share.fetchone()[0] or 0) > 0.5

    def numbers(self, name: str, advice: str = "") -> np.ndarray:
        values = self._parsed(name)
        self.require(name, abs(values) < 1e38, f"Write a plain number in every row, as in -1234.5.{advice}")
        return values

    def flags(self, name: str) -> np.ndarray:
        values = self._each(f"coalesce(TRY_CAST({self._text(name)} AS BOOLEAN)::DOUBLE, 'nan')")
        if np.isnan(values).any():
            values = np.where(np.isnan(values), self._parsed(name), values)
        self.require(name, (values == 0) | (values == 1), "Write 0 or 1, or true or false, in every row.")
        return values == 1

    def labels(self, name: str, most: int = MOST_CATEGORIES, advice: str = "") -> tuple[list[str], np.ndarray]:
        """Its distinct values in order, and each row's place among them."""
        text, execute = self._text(name), self._database.execute
        execute(f"CREATE OR REPLACE TYPE label AS ENUM (SELECT DISTINCT {text} AS x FROM cells ORDER BY x)")
        codes = self._each(f"enum_code({text}::label)")
        used = np.bincount(codes) > 0
        if used.sum() > most:
            raise InputError(f"{self.path}: '{name}' has {used.sum():,} values, and the limit is {most:,}. {advice}")
        values = execute("SELECT enum_range(NULL::label)").fetchone()[0]
        labels, codes = [values[i] for i in np.flatnonzero(used)], (used.cumsum(dtype=np.int32) - 1)[codes]
        self._check_spelling(name, labels, codes)
        return labels, codes

    def _check_spelling(self, name: str, labels: list[str], codes: np.ndarray) -> None:
        """One value in two spellings would count as two. Short ones, such as the grades a and A, may really be two."""
        seen: dict[str, str] = {}
        for code in np.argsort(-np.bincount(codes), kind="stable"):
            plain = normalize("NFKC", label := labels[code])
            if (usual := seen.setdefault(plain.casefold() if len(plain) > 2 else plain, label)) != label:
                self.require(name, codes != code, f"Other rows have {usual!a}. Spell them alike, or further apart.")

    def hashes(self, name: str) -> np.ndarray:
        self.require(name, self._each(f"{self._text(name)} <> ''"), "Give every row one.")
        text = self._text(name)
        rounded = self._each(f"regexp_full_match({text}, '\\d[.,]\\d{{1,5}}E\\+\\d\\d')")
        self.require(name, ~rounded, "A spreadsheet has rounded it, so episodes may have merged. Save it as text.")
        return self._each(f"md5_number_lower(regexp_replace({text}, '^(-?\\d+)\\.0+$', '\\1'))")

    def times(self, name: str) -> dict[str, np.ndarray]:
        """Each way in which all of it can be read."""
        if self.holds_numbers(name) and not self._each(f"{self._text(name)} LIKE '%.%.%'").any():
            return {"numbers": self.numbers(name)}
        text = self._text(name)
        iso = f"CASE WHEN regexp_matches({text}, '^\\d{{4}}') THEN epoch(TRY_CAST({text} AS TIMESTAMPTZ)) END"
        readings = {"dates": self._each(f"coalesce({iso}, epoch(TRY_CAST({text} AS TIME)), 'nan')")}
        for order, date in _DATES.items() if np.isnan(readings["dates"]).any() else ():
            formats = [date.format(mark, year) + hour for mark in "/.-" for year in ("%y", "%Y") for hour in _HOURS]
            readings[f"dates with {order}"] = self._each(f"coalesce(epoch(try_strptime({text}, {formats})), 'nan')")
        best = min(readings.values(), key=lambda values: np.isnan(values).sum())
        self.require(name, ~np.isnan(best), "Write a number or a date in every row, as in 2024-03-31 14:05.")
        return {kind: values for kind, values in readings.items() if not np.isnan(values).any()}

    def require(self, name: str, right: np.ndarray, advice: str) -> None:
        if not right.all():
            self.refuse(name, int(right.argmin()), advice)

    def refuse(self, name: str, row: int, advice: str) -> NoReturn:
        query = f"SELECT {self._text(name)} FROM cells LIMIT 1 OFFSET {self._rows[row]}"
        cell = self._database.execute(query).fetchone()[0]
        found = f"'{cell[:60]}'" if cell else "empty"
        raise InputError(printable(f"{self.path}, {self.place(row)}: '{name}' is {found}. {advice}"))

    def place(self, row: int) -> str:
        """DuckDB counts neither blank lines nor those inside a quoted cell."""
        if not self._is_csv or self.path.suffix.lower() in (".gz", ".zst"):
            return f"row {self._rows[row] + 1}"
        sniffed = self._database.execute(f"SELECT Delimiter, SkipRows FROM sniff_csv({_CSV})", self._source)
        delimiter, skipped = sniffed.fetchone()
        with self.path.open(encoding="utf-8", errors="replace", newline="") as file:
            lines = csv.reader(islice(file, skipped, None), delimiter=delimiter)
            next(islice(filter(None, lines), self._rows[row] + 1, None), None)
            return f"line {skipped + lines.line_num}"
