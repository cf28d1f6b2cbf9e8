"""The report as one LaTeX `tabular`, which needs no package."""

import unicodedata

from dqn_runner.analysis.overview import games_table
from dqn_runner.analysis.ranking import Verdict
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.tables import tabulate

_COLUMNS = ("Setting", "Seeds", "Failed", "Unfinished", "Mean ± SD", "IQM", "95% interval", "Human")
_GREEK = {
    letter: f"$\\{name.title() if letter.isupper() else name}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    if (name := unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"))
}
_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"},
        **{"±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "−": "$-$", "∞": r"$\infty$", "≈": r"$\approx$"},
        **_GREEK,
    }
)


def as_latex(report: Report) -> str:
    rankings = [report.ordered(ranking) for ranking in report.rankings]
    tables = [tabulate(ranking) for ranking in rankings]
    columns = [column for column in _COLUMNS if any(column in table[0] for table in tables)]
    lines = [
        f"% Score: {report.metric.description}. The leading IQM is bold.",
        rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}",
        r"\hline",
        " & ".join(map(escape, columns)) + r" \\",
    ]
    for ranking, table in zip(rankings, tables, strict=True):
        lines += [r"\hline", rf"\multicolumn{{{len(columns)}}}{{l}}{{\textit{{{escape(ranking.title)}}}}} \\"]
        for row, cells in zip(ranking.rows, table, strict=True):
            figures = {column: _figure(cells.get(column, "")) for column in columns[1:]}
            if row.verdict is Verdict.BEST and "IQM" in figures:
                figures["IQM"] = rf"\textbf{{{figures['IQM']}}}"
            # Braces keep a name that starts with [ or * from joining the line break before it.
            lines.append(" & ".join([f"{{{escape(cells['Setting'])}}}", *figures.values()]) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def games_latex(report: Report) -> str:
    headings, *rows = games_table(report)
    lines = [[f"{{{escape(name)}}}", *map(_figure, cells)] for name, *cells in rows]
    texts = [" & ".join(line) + r" \\" for line in (list(map(escape, headings)), *lines)]
    split, rule = len(report.tasks) + 1, r"\hline"
    body = [rule, texts[0], rule, *texts[1:split], rule, *texts[split:], *[rule] * bool(report.pools)]
    return "\n".join([rf"\begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}", *body, r"\end{tabular}", ""])


def escape(text: str) -> str:
    return text.translate(_ESCAPES).replace("--", "-{}-{}")


def _figure(text: str) -> str:
    return escape(text.replace("-", "−"))
