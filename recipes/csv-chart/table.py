"""From the text of a CSV file to labels and columns of numbers."""
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from figures import is_blank, marks_that_fit, read_number

MOST_ROWS = 20_000
MOST_COLUMNS = 100
MOST_SERIES = 8

Row = tuple[int, list[str]]
"""The line that it ends on, and its cells."""


class Unchartable(Exception):
    """Its message is for the person who sent the table."""


@dataclass
class Table:
    title: str
    label_name: str
    labels: list[str]
    series: list[tuple[str, list[float | None]]]
    left_out: list[str]


def split_rows(text: str, delimiter: str, most: int) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [" ".join(cell.split()) for cell in cells]) for cells in reader)
    try:
        return list(islice((row for row in rows if any(row[1])), most))
    except csv.Error as error:
        raise Unchartable(f"Line {reader.line_num} is not CSV ({error}). Is a quotation mark left open?") from error


def find_delimiter(text: str) -> str:
    """The one that cuts the most rows to one width. A comma loses a tie, since numbers hold commas too."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(cells) for _, cells in split_rows(text[:50_000], delimiter, 50) if len(cells) > 1)
        return max(widths.values(), default=0)

    return max("\t;,", key=agreement)


def width_of(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells) if cell) + 1


def decimal_mark(columns: list[list[str]], delimiter: str) -> str:
    cells = [cell for column in columns for cell in column if not is_blank(cell)]
    only = {marks.pop(): cell for cell in cells if len(marks := marks_that_fit(cell)) == 1}
    if len(only) == 2:
        raise Unchartable(f'"{only["."]}" has a decimal point and "{only[","]}" a decimal comma. Use one of the two.')
    if only or delimiter == ",":
        return next(iter(only), ".")
    for cell in cells:
        if read_number(cell, ".") != read_number(cell, ","):
            raise Unchartable(f'"{cell}" could hold a decimal mark or a thousands separator. Save it with none of the latter, or with one more decimal.')
    return "."


def is_numeric(name: str, column: list[str], lines: list[int]) -> bool:
    filled = [(line, cell) for line, cell in zip(lines, column) if not is_blank(cell)]
    words = [(line, cell) for line, cell in filled if not marks_that_fit(cell)]
    if words and len(words) * 2 < len(filled):
        raise Unchartable(f'Line {words[0][0]} has "{words[0][1][:40]}" under {name}, where the rest are numbers.')
    return bool(filled) and not words


def read_table(text: str) -> Table:
    # A chat's code fence and Excel's "sep=;" line are no part of the table.
    text = re.sub(r"(?m)^(```\w*|sep=.)(?=\r|$)|```(?=\s*\Z)", "", text)
    delimiter = find_delimiter(text)
    rows = split_rows(text, delimiter, MOST_ROWS + 100)
    start = next((at for at, (_, cells) in enumerate(rows) if width_of(cells) > 1), None)
    if start is None:
        raise Unchartable("I found no table. Attach or paste CSV with labels in its first column and numbers in the others.")
    title = rows[0][1][0].rstrip(":") if start else ""
    names, body = rows[start][1], rows[start + 1 :]
    if len(body) > MOST_ROWS or len(names) > MOST_COLUMNS:
        raise Unchartable(f"The table has more than {MOST_ROWS:,} rows or {MOST_COLUMNS} columns.")
    heads = [name for name in names[1:] if name]
    if all(marks_that_fit(name) and not re.fullmatch(r"(19|20)\d\d", name) for name in heads):
        names, body = [""] * len(names), rows[start:]
    for line, cells in body:
        if width_of(cells) > len(names):
            raise Unchartable(f'Line {line} has {width_of(cells)} cells, and the first row {len(names)}. Quote any cell that holds "{delimiter}".')

    labels, *columns = ([cells[at] if at < len(cells) else "" for _, cells in body] for at in range(len(names)))
    named = [(names[at] or f"Column {at + 1}", column) for at, column in enumerate(columns, 1) if any(column)]
    lines = [line for line, _ in body]
    drawn = [each for each in named if is_numeric(*each, lines)][:MOST_SERIES]
    if not drawn:
        raise Unchartable("No column after the first holds numbers.")
    mark = decimal_mark([column for _, column in drawn], delimiter)
    series = [(name, [read_number(cell, mark) for cell in column]) for name, column in drawn]
    return Table(title, names[0], labels, series, [each[0] for each in named if each not in drawn])
