"""Numbers as spreadsheets write them: 1,234.50 and 1.234,50, $12, 7 %, (300)."""
import re

BLANKS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null"}
DECORATION = re.compile(r"[\s$€£¥₹%'’]")
SHAPES = {
    mark: re.compile(rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})([{mark}]\d*)?(e[-+]?\d\d?)?")
    for mark, group in ((".", ","), (",", "."))
}
LONGEST = 40


def is_blank(cell: str) -> bool:
    return cell.lower() in BLANKS


def read_number(cell: str, decimal_mark: str) -> float | None:
    text = DECORATION.sub("", cell).replace("−", "-").lower()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if len(text) > LONGEST or not SHAPES[decimal_mark].fullmatch(text):
        return None
    return float(text.replace("," if decimal_mark == "." else ".", "").replace(",", "."))


def marks_that_fit(cell: str) -> set[str]:
    return {mark for mark in SHAPES if read_number(cell, mark) is not None}


def show(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".") if 1 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"
