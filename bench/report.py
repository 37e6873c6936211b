"""What a part of the benchmark reports: Markdown tables, figures for JSON, and the bars that it missed."""

import statistics
from dataclasses import dataclass, field
from typing import Any

Row = dict[str, str]


def format_table(rows: list[dict[str, str]]) -> str:
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    titles, rules = (
        {title: title for title in widths},
        {title: "-" * width for title, width in widths.items()},
    )
    lines = (
        " | ".join(row[title].ljust(width) for title, width in widths.items())
        for row in [titles, rules, *rows]
    )
    return "\n".join(f"| {line} |" for line in lines)


def median_and_range(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} ({min(seconds):.2f}-{max(seconds):.2f})"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.0f}"


@dataclass
class Report:
    tables: dict[str, list[Row]] = field(default_factory=dict)  # By caption.
    figures: dict[str, Any] = field(default_factory=dict)
    misses: list[str] = field(default_factory=list)

    def add_row(self, caption: str, row: Row) -> None:
        self.tables.setdefault(caption, []).append(row)

    def at_least(self, what: str, value: float, bar: float, form: str) -> str:
        """Gives the table's cell. `form` formats both numbers."""
        return self.judge(what, form.format(value), f"at least {form.format(bar)}", value >= bar)

    def at_most(self, what: str, value: float, bar: float, form: str) -> str:
        return self.judge(what, form.format(value), f"at most {form.format(bar)}", value <= bar)

    def judge(self, what: str, value: str, bar: str, is_met: bool) -> str:
        if not is_met:
            self.misses.append(f"{what} is {value}, and must be {bar}")
        return f"{value} ({bar}{'' if is_met else ': missed'})"

    def markdown(self) -> str:
        return "".join(f"{caption}\n\n{format_table(rows)}\n\n" for caption, rows in self.tables.items())
