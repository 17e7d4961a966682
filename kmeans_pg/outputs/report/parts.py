"""What sections are made of: tables, and figures that are drawn when they are asked for."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from kmeans_pg.outputs.report.style import STYLE
from kmeans_pg.words import printable

WIDE, NARROW = 4.9, 3.4  # Inches, for figures that stand two and three in a row.
AXIS_MARGINS = (0.62, 0.44, 0.12, 0.1)  # Inches left, below, right and above.


class Key(NamedTuple):
    """An entry of a legend."""

    color: str
    text: str


@dataclass(frozen=True, repr=False)
class Chart:
    """One figure. In a notebook it shows itself."""

    name: str
    title: str
    caption: str
    draw: Callable[[Axes], None]
    size: tuple[float, float] = (WIDE, 2.8)
    margins: tuple[float, float, float, float] = AXIS_MARGINS
    legend: Sequence[Key] = ()

    def figure(self, titled: bool = True) -> Figure:
        """A new matplotlib figure. On the page, the title and the legend are text beside it."""
        (width, height), (left, below, right, above) = self.size, self.margins
        with matplotlib.style.context(STYLE, after_reset=True):
            figure = Figure(self.size)
            inner = width - left - right, height - below - above
            axes = figure.add_axes(
                (left / width, below / height, inner[0] / width, inner[1] / height)
            )
            self.draw(axes)
            if titled:
                axes.set_title(printable(self.title, 200))
            if titled and self.legend:
                marks = [Line2D([], [], color=key.color, marker="o", ls="") for key in self.legend]
                texts = [printable(key.text, 80) for key in self.legend]
                figure.legend(marks, texts, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4)
        return figure

    def image(self, format: str = "png", titled: bool = True) -> bytes:
        """The figure as "png" or "svg"."""
        figure, file = self.figure(titled), io.BytesIO()
        options: dict[str, Any] = {"bbox_inches": "tight"} if titled else {}
        with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
            if format == "svg":
                options["metadata"] = dict.fromkeys(["Creator", "Date", "Format", "Type"])
                warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's fonts draw it.
                for dots in figure.axes[0].images:
                    dots.set_interpolation("none")  # The viewer scales it.
            figure.savefig(file, format=format, dpi=240, **options)
        # Shrunk without smoothing, as matplotlib asks, a map would lose points.
        return file.getvalue().replace(
            b"image-rendering:crisp-edges;image-rendering:pixelated", b""
        )

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.image(), {"width": round(self.size[0] * 120)}

    def __repr__(self) -> str:
        return f"<Chart {self.name}: {self.title}>"


class Row(NamedTuple):
    head: str
    cells: Sequence[str]
    note: str = ""  # How to read it.
    color: str = ""  # Of a swatch before the head.
    shades: Sequence[str] = ()  # The cells' backgrounds.


class Table(NamedTuple):
    heads: Sequence[str]  # Empty for a list of names and values.
    rows: Sequence[Row]
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """The page shows its parts in this order."""

    title: str
    paragraphs: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    items: Sequence[Key] = field(default=(), kw_only=True)  # A list, after the paragraphs.
    summary: Sequence[str] = field(default=(), kw_only=True)  # Sentences for the page's opening.
