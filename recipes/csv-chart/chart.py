"""Draws a table as bars or, when its rows are many or are dates, as lines."""
import math
import re
from functools import cache
from itertools import groupby

from PIL import Image, ImageDraw, ImageFont

from figures import show
from table import Table

WIDTH, HEIGHT, MARGIN = 1200, 720, 56
# Pillow's shapes have hard edges, so all is drawn larger and then reduced.
ZOOM = 3
INK, MUTED, GRID = "#1c2430", "#5d6877", "#e6e9ee"
COLOURS = ["#2b6cb0", "#e8833a", "#2f9e82", "#c2477f", "#7a5cc7", "#d4ac1f", "#56b4e9", "#6b7280"]
MOST_BARS = 36
DATE = re.compile(r"(19|20)\d\d\b.*|\d\d?[./-]\d\d?[./-]\d{2,4}")

Point = tuple[float, float]


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype("DejaVuSans-Bold.ttf" if size > 24 else "DejaVuSans.ttf", size * ZOOM)


def length(text: str, size: int) -> float:
    return font(size).getlength(text) / ZOOM


def fit(text: str, size: int, room: float) -> str:
    text = text[:150]
    while len(text) > 1 and length(text, size) > room:
        text = text[:-2].rstrip() + "…"
    return text


def ticks_for(low: float, high: float) -> list[float]:
    if high - low <= abs(high) * 1e-9:
        low, high = min(low, 0), max(high, 0) or float(low == 0)
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(power * each for each in (1, 2, 5, 10) if (high - low) / (power * each) <= 6.001)
    return [step * at for at in range(math.floor(low / step), math.ceil(high / step) + 1)]


class Chart:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.image = Image.new("RGB", (WIDTH * ZOOM, HEIGHT * ZOOM), "white")
        self.pen = ImageDraw.Draw(self.image)
        rows = len(table.labels)
        self.as_lines = rows * len(table.series) > MOST_BARS or (rows > 4 and all(map(DATE.fullmatch, table.labels)))
        values = [value for _, column in table.series for value in column if value is not None]
        # A bar's length is its value, so bars start at zero.
        span = values if self.as_lines else [*values, 0]
        self.ticks = ticks_for(min(span), max(span))
        self.left = MARGIN + max(length(f"{tick:,.12g}", 16) for tick in self.ticks) + 14
        self.right, self.top, self.bottom = WIDTH - MARGIN, 156, HEIGHT - 104
        self.slot = (self.right - self.left) / rows

    def x(self, row: int) -> float:
        return self.left + self.slot * (row + 0.5)

    def y(self, value: float) -> float:
        return self.bottom - (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]) * (self.bottom - self.top)

    def text(self, x: float, y: float, text: str, size: int, anchor: str, colour: str = MUTED) -> None:
        self.pen.text((x * ZOOM, y * ZOOM), text, colour, font(size), anchor)

    def line(self, points: list[Point], colour: str, width: int) -> None:
        self.pen.line([(x * ZOOM, y * ZOOM) for x, y in points], colour, width * ZOOM, "curve")

    def dot(self, x: float, y: float, radius: float, colour: str) -> None:
        self.pen.ellipse([edge * ZOOM for edge in (x - radius, y - radius, x + radius, y + radius)], colour)

    def heading(self) -> None:
        self.text(MARGIN, 68, fit(self.table.title, 30, WIDTH - 2 * MARGIN), 30, "ls", INK)
        x, series = float(MARGIN), self.table.series
        for (name, _), colour in zip(series, COLOURS):
            label = fit(name, 17, (WIDTH - 2 * MARGIN) / len(series) - 44)
            self.dot(x + 7, 104, 7, colour)
            self.text(x + 22, 104, label, 17, "lm", INK)
            x += length(label, 17) + 44

    def axes(self) -> None:
        for tick in self.ticks:
            self.line([(self.left, self.y(tick)), (self.right, self.y(tick))], GRID if tick else MUTED, 1)
            self.text(self.left - 14, self.y(tick), f"{tick:,.12g}", 16, "rm")
        labels = self.table.labels
        widest = min(150, length(max(labels, key=len)[:40], 16))
        every = math.ceil((widest + 24) / self.slot) if self.as_lines else 1
        size = 16 if self.as_lines or widest < self.slot - 6 else 12
        for row in range(0, len(labels), every):
            label = fit(labels[row], size, self.slot * every - 4)
            self.text(self.x(row), self.bottom + 34, label, size, "ms")
        self.text((self.left + self.right) / 2, HEIGHT - 32, fit(self.table.label_name, 16, 800), 16, "ms", INK)

    def bars(self, at: int, values: list[float | None]) -> None:
        count = len(self.table.series)
        width = min(self.slot * 0.76 / count, 110)
        labelled = all(length(show(v), 14) < width + 4 for _, column in self.table.series for v in column if v)
        for row, value in enumerate(values):
            if value is None:
                continue
            left = self.x(row) + (at - count / 2) * width
            top, bottom = sorted((self.y(0), self.y(value)))
            self.pen.rectangle([edge * ZOOM for edge in (left + 1.5, top, left + width - 1.5, bottom)], COLOURS[at])
            if labelled:
                self.text(left + width / 2, top - 8, show(value), 14, "ms", INK)

    def lines(self, at: int, values: list[float | None]) -> None:
        points = [None if value is None else (self.x(row), self.y(value)) for row, value in enumerate(values)]
        for _, run in groupby(points, bool):
            stretch = [point for point in run if point]
            if len(stretch) > 1:
                self.line(stretch, COLOURS[at], 3 if len(values) < 200 else 1)
            for point in stretch if len(values) <= 40 or len(stretch) == 1 else []:
                self.dot(*point, 5, COLOURS[at])

    def draw(self) -> Image.Image:
        self.heading()
        self.axes()
        for at, (_, values) in enumerate(self.table.series):
            (self.lines if self.as_lines else self.bars)(at, values)
        return self.image.reduce(ZOOM)
