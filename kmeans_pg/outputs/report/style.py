"""How figures look. report.css has the same colours."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from kmeans_pg.records import Header
from kmeans_pg.words import printable

INK, MUTED, RULE, PAPER = "#1c2430", "#5d6877", "#e1e5eb", "#f6f8fa"
ACCENT, ALERT, GREY, FAINT = "#2b62b0", "#cf3f47", "#b4bbc5", "#cfd5dd"
LAND, WATER, BORDER = "#fcfcfa", "#e2ecf4", "#6b7684"
DASHES = (0, (3, 3))

STYLE: dict[str, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["Inter", "Segoe UI", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "text.color": INK,
    "text.parse_math": False,  # A label such as $x$ is text.
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.edgecolor": GREY,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
    "ytick.major.pad": 1,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "kmeans_pg",  # The same version gives the same bytes.
}
LETTER = 0.07  # Inches that a letter of a tick's label takes.
_POWERS = {0: "", 3: "thousand", 6: "million", 9: "billion", 12: "trillion"}


def name_axes(axes: Axes, x: str, y: str, whole_x: bool = False) -> None:
    """Name both axes, and give each a few round ticks."""
    axes.set_xlabel(x)
    axes.set_ylabel(y)
    steps = [1, 2, 5, 10]
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=steps, integer=whole_x, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=steps))


def name_bars(axes: Axes, middles: ArrayLike, widths: ArrayLike, names: Iterable[str]) -> None:
    """Write a name under each bar. If one is wider than its bar, all slant, and the axes shrink."""
    names = [printable(name, 18) for name in names]
    axes.set_xticks(middles, names)
    box, (across, up) = axes.get_position(), np.divide(axes.figure.bbox.size, axes.figure.dpi)
    room = np.multiply(widths, box.width * across / np.ptp(axes.get_xlim()))
    lengths = np.array([len(name) for name in names]) * LETTER
    if (lengths > room).any():
        axes.set_xticks(
            middles, names, rotation=60, ha="right", va="center", rotation_mode="anchor", size=7.5
        )
        lift = max(0, 0.8 * lengths.max() - 0.1) / up
        axes.set_position((box.x0, box.y0 + lift, box.width, box.height - lift))


def wcss_scale(largest: float, version: Header) -> tuple[float, str]:
    """What to divide WCSS by to keep an axis's numbers short, and that axis's name."""
    in_km = version.frame["geodesic"] and version.frame["locates"]
    unit = 1e6 if in_km else 1.0
    power = int(np.log10(largest / unit) // 3 * 3) if largest else 0
    words = " ".join(filter(None, [_POWERS.get(power, f"× 1e{power}"), "km²" * in_km]))
    return unit * 10.0**power, f"WCSS ({words})" if words else "WCSS"
