"""Charts each attached CSV file or, with none, the table in the message."""
import os
import re
import sys
from pathlib import Path

from chart import Chart
from figures import show
from table import Table, Unchartable, read_table

MOST_BYTES = 5 * 2**20


def literal(text: str) -> str:
    """The reply is Markdown, and a cell is not."""
    return re.sub(r"[\\`*_\[\]<>~|#]", r"\\\g<0>", text[:300])


def decode(data: bytes) -> str:
    if len(data) > MOST_BYTES:
        raise Unchartable("It is larger than 5 MiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Unchartable('It is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from error


def summary(table: Table) -> str:
    lines = [f"**{literal(table.title)}**", ""]
    for name, values in table.series:
        known = [(value, label) for value, label in zip(values, table.labels) if value is not None]
        low, high = (f"{show(value)} ({literal(label)})" for value, label in (min(known), max(known)))
        lines.append(f"- {literal(name)}: lowest {low}, highest {high}")
    if table.left_out:
        lines += ["", f"Not drawn: {literal(', '.join(table.left_out))}."]
    return "\n".join(lines)


def answer(source: str, data: bytes, title: str, picture: Path) -> str:
    try:
        table = read_table(decode(data))
    except Unchartable as problem:
        # A failed run shows the sender only its exit status, so the cause is the reply.
        return f"No chart from {literal(source)}. {literal(str(problem))}"
    drawn = ", ".join(name for name, _ in table.series)
    table.title = title or table.title or (f"{drawn} by {table.label_name}" if table.label_name else drawn)
    Chart(table).draw().save(picture)
    return summary(table)


def main() -> None:
    folder = Path(os.environ["SALLYPORT_ARTIFACT_DIR"])
    files = sorted(path for path in Path(os.environ["SALLYPORT_INPUT_DIR"]).rglob("*") if path.is_file())
    message = sys.stdin.buffer.read()
    if not files:
        print(answer("the message", message, "", folder / "chart.png"))
    title = message.decode(errors="replace").strip().split("\n")[0].strip()
    for number, file in enumerate(files, 1):
        with file.open("rb") as content:
            picture = folder / ("chart.png" if len(files) == 1 else f"chart-{number}.png")
            print(answer(file.name, content.read(MOST_BYTES + 1), title, picture), end="\n\n")


main()
