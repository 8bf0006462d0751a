"""Boxes of text joined by lines. A figure grows to hold its diagrams, so text always has the same size."""

import warnings
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cliquebp.arrays import Floats
from cliquebp.lab.pictures import canvas
from cliquebp.lab.tabular import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS, _TITLE_POINTS = 9, 11
_PADDING = np.array([0.16, 0.1])
_MOST_NAMES = 12
_MARGIN, _TITLE_HEIGHT = 0.2, 0.55


class Box(NamedTuple):
    text: str
    fill: str
    border: str

    @classmethod
    def of(cls, names: Sequence[Hashable], fill: str, border: str) -> "Box":
        """Short names share a line. Long ones, and long lists, are cut."""
        words = [shortened(name, 22) for name in names[:_MOST_NAMES]]
        if len(names) > _MOST_NAMES:
            words[-1] = f"and {len(names) - _MOST_NAMES + 1} more"
        lines = words[:1]
        for word in words[1:]:
            lines[-1:] = [f"{lines[-1]}, {word}"] if len(lines[-1] + word) < 11 else [lines[-1], word]
        return cls("\n".join(lines), fill, border)


class Diagram(NamedTuple):
    """A route is a line through some of ``places``, whose first rows are those of the boxes."""

    title: str
    boxes: Sequence[Box]
    places: Floats
    routes: Sequence[Sequence[int]]
    arrows: bool = False


def sizes(boxes: Sequence[Box]) -> Floats:
    """The width and height of each box, in inches."""
    return np.array([_text_size(box.text, _POINTS) for box in boxes]).reshape(-1, 2) + _PADDING


def draw(diagrams: Sequence[Diagram]) -> "Figure":
    """The diagrams side by side, or one above the other if they are wide."""
    corners = [_corners(diagram) for diagram in diagrams]
    panels = np.array([high - low for low, high in corners])
    panels[:, 0] = np.maximum(panels[:, 0], [_text_size(d.title, _TITLE_POINTS)[0] for d in diagrams])
    panels += 2 * _MARGIN + np.array([0, _TITLE_HEIGHT])
    along = int(panels[:, 0].sum() > 13)
    panels[:, 1 - along] = panels[:, 1 - along].max()
    whole = np.where(np.arange(2) == along, panels.sum(axis=0), panels[0])
    figure, before = canvas.figure(*whole), np.zeros(2)
    for diagram, (low, high), panel in zip(diagrams, corners, panels, strict=True):
        axes = figure.add_axes((*(before[0], whole[1] - before[1] - panel[1]) / whole, *panel / whole))
        origin = (low + high - panel + (0, _TITLE_HEIGHT)) / 2
        axes.set(xlim=(origin[0], origin[0] + panel[0]), ylim=(origin[1], origin[1] + panel[1]))
        top = origin + panel * (0.5, 1) - (0, _MARGIN)
        axes.text(top[0], top[1], diagram.title, size=_TITLE_POINTS, ha="center", va="top", linespacing=1.4)
        _paint(axes, diagram)
        before[along] += panel[along]
    return figure


def _paint(axes: "Axes", diagram: Diagram) -> None:
    from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

    axes.set_axis_off()
    outlines = []
    for box, place, size in zip(diagram.boxes, diagram.places, sizes(diagram.boxes), strict=False):
        shape = "round,pad=0,rounding_size=0.06"
        outline = FancyBboxPatch(
            place - size / 2, size[0], size[1], shape, fc=box.fill, ec=box.border, zorder=3
        )
        outlines.append(axes.add_patch(outline))
        axes.text(
            place[0], place[1], box.text, size=_POINTS, ha="center", va="center", parse_math=False, zorder=4
        )
    for route in diagram.routes:
        line = route[:-1] if diagram.arrows else route
        axes.plot(*diagram.places[list(line)].T, color=canvas.GREY, linewidth=1)
        if diagram.arrows:
            tail, head = diagram.places[list(route[-2:])]
            style: dict[str, Any] = {
                "arrowstyle": "-|>",
                "mutation_scale": 10,
                "shrinkA": 0,
                "shrinkB": 0,
                "color": canvas.GREY,
            }
            axes.add_patch(FancyArrowPatch(tail, head, patchB=outlines[route[-1]], **style))


def _corners(diagram: Diagram) -> tuple[Floats, Floats]:
    half = np.zeros_like(diagram.places)
    half[: len(diagram.boxes)] = sizes(diagram.boxes) / 2
    if not len(half):
        return np.zeros(2), np.zeros(2)
    return (diagram.places - half).min(axis=0), (diagram.places + half).max(axis=0)


def _text_size(text: str, points: int) -> tuple[float, float]:
    canvas.require_matplotlib()
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    # A font may lack the letters of other scripts, which are about as wide as "Mi".
    lines = ["".join(c if ord(c) < 0x500 else "Mi" for c in line) for line in text.split("\n")]
    font = FontProperties(size=points)
    with warnings.catch_warnings(action="ignore"):
        width = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return width / 72, 1.2 * points * len(lines) / 72
