"""The one HTML page, which works offline and leads with the answer, and the style of its plots."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from genofactor import __version__

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, PALE = "#1F2933", "#8A939E", "#EEF1F4"
WIDTH = 10.0  # inches; fills the page's column
MAX_ROWS = 200  # of a table on a page; the files hold the rest

_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=[BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.dpi": 150,
    "figure.figsize": (WIDTH, 3.5),
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a sample's name is text
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}


@dataclass(frozen=True)
class Section:
    """A heading, then any of: a paragraph, a plot, a table, and links (label to relative path)."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False


@contextmanager
def plot_style() -> Iterator[None]:
    """The context, or decorator, in which to build a ``matplotlib.figure.Figure``."""
    with mpl.rc_context(_STYLE):
        yield


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    with plot_style():
        figure.savefig(image, format="png", pil_kwargs={"compress_level": 3})
    return image.getvalue()


def write_page(
    path: Path,
    *,
    title: str,
    answer: str,
    facts: Mapping[str, object] | None = None,
    notes: Sequence[str] = (),
    sections: Sequence[Section] = (),
) -> None:
    """Write one self-contained page. All text is escaped.

    Args:
        answer: The result in a sentence or two.
        facts: A few headline figures, by label.
        notes: What the reader must know before trusting them.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("genofactor.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": _cell, "png": lambda figure: base64.b64encode(png(figure)).decode()}
    environment.tests["numeric"] = pd.api.types.is_numeric_dtype
    page = environment.get_template("page.html").render(
        title=title, answer=answer, facts=facts, notes=notes, sections=sections, max_rows=MAX_ROWS, version=__version__
    )
    path.write_text(page, encoding="utf-8")


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if pd.api.types.is_integer(value) or (pd.api.types.is_float(value) and abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.3g}" if pd.api.types.is_float(value) else str(value)
