"""Tables that print as text and display in a notebook."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from fokkerplanck.results.estimate import Estimate


@dataclass(frozen=True)
class Table:
    """Rows under headings, with a title above and notes below. A cell of None is left out.

    Examples
    --------
    >>> print(Table(["law", "C_PI"], [["normal", 1.0], ["Cauchy", None]]))
    law     C_PI
    normal  1
    Cauchy  –
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        cells = [list(map(_text, row)) for row in (self.headings, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join(filter(None, [self.title, *lines, *self.notes]))

    def _repr_html_(self) -> str:
        def tagged(tag: str, cells: Sequence[object]) -> str:
            return "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in cells)

        rows = [tagged("th", self.headings), *(tagged("td", row) for row in self.rows)]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table>{tagged('caption', [self.title])}{body}</table>{tagged('p', self.notes)}"


class Tabular(ABC):
    """A result that `print` and a notebook show as its `tables`."""

    @abstractmethod
    def tables(self) -> Sequence[Table]: ...

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())


def _text(cell: object) -> str:
    if isinstance(cell, Estimate):
        return Estimate.__repr__(cell)
    if isinstance(cell, float):
        return f"{cell:.6g}"
    return "–" if cell is None else str(cell)
