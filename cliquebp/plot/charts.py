"""Charts of convergence and error."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle, product
from typing import TYPE_CHECKING, Any

import numpy as np

from cliquebp._support.arrays import take_rows
from cliquebp._support.tabular import counted, printable, shortened
from cliquebp.engines.gaussian.results import GaussianPosterior
from cliquebp.engines.results import Posterior
from cliquebp.errors import OptionError, TooLargeError
from cliquebp.lab.comparison import Comparison
from cliquebp.plot import canvas

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

_MOST_POINTS = 2000
_ERROR = "mean Hellinger error"
# Smaller errors and residuals are rounding, and are drawn at 0.
_ROUNDING = 1e-13


def residuals(results: Posterior | GaussianPosterior | Mapping[Any, Any]) -> "Figure":
    """The residual after each sweep, of one result or of several by label."""
    kinds = Posterior | GaussianPosterior
    named: Any = {results.method: results} if isinstance(results, kinds) else results
    if not (isinstance(named, Mapping) and named and all(hasattr(x, "residuals") for x in named.values())):
        raise OptionError(
            f"expected a result that has residuals, or several by label, not this {type(results).__name__}"
        )
    figure, (axes,) = canvas.charts()
    for post, style in zip(named.values(), _styles(), strict=False):
        sweeps = np.arange(1, post.iterations + 1)
        axes.plot(sweeps, post.residuals, **style, markevery=post.iterations // 40 + 1, clip_on=False)
    _log_scale(axes, np.concatenate([post.residuals for post in named.values()]))
    axes.set(xlabel="sweep", ylabel="residual")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    _legend(figure, [f"{name}{' (not converged)' * (not post.converged)}" for name, post in named.items()])
    return figure


def marginals(comparison: Comparison) -> "Figure":
    """Each loopy probability against the exact one, with the worst variables named."""
    require_comparison(comparison)
    if comparison.exact is None:
        raise TooLargeError(f"this picture needs the exact answer, but {comparison.refusal}")
    states = take_rows(comparison.model.state_start, comparison.scored)[1]
    exact, loopy = comparison.exact.values_by_state[states], comparison.loopy.values_by_state[states]
    title = f"{counted(len(states), 'state')} of {counted(len(comparison.scored), 'unobserved variable')}"
    if len(states) > _MOST_POINTS:  # One point stands for all that would be drawn on top of it.
        shown = np.unique((exact * 150).round() * 151 + (loopy * 150).round(), return_index=True)[1]
        exact, loopy = exact[shown], loopy[shown]
    figure, (axes,) = canvas.charts()
    axes.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=0.8)
    axes.plot(exact, loopy, "o", color=canvas.BLUE, markersize=3.5, alpha=0.6, markeredgewidth=0)
    worst = [row for row in comparison.worst(5) if row.absolute > 1e-9]
    for row, marker in zip(worst, "os^Dv", strict=False):
        axes.plot(row.exact, row.loopy, marker, color=canvas.ORANGE, markerfacecolor="none", markersize=8)
    if worst:
        labels = [f"{shortened(row.variable, 18)} = {shortened(row.state, 10)}" for row in worst]
        place: dict[str, Any] = {
            "loc": "upper left",
            "bbox_to_anchor": (1, 1),
            "title": "worst",
            "alignment": "left",
        }
        _literal(axes.legend(axes.lines[2:], labels, frameon=False, fontsize=8, handletextpad=0.2, **place))
    axes.set(xlabel="exact probability", ylabel="loopy probability")
    axes.set_title(title, size=10)
    return figure


def error_against_time(source: "Comparison | pandas.DataFrame") -> "Figure":
    """From a comparison, the table of its ``error_over_time(budgets)``, or the table of an experiment."""
    import pandas

    table = source if isinstance(source, pandas.DataFrame) else require_comparison(source).error_over_time()
    is_experiment = "method" not in table
    figure, (axes,) = canvas.charts()
    groups = _settings(table) if is_experiment else dict(list(table.groupby("method", sort=False)))
    for rows, style in zip(groups.values(), _styles(), strict=False):
        style |= {"linestyle": "none", "alpha": 0.7} if is_experiment else {}
        axes.plot(rows["seconds"], rows["mean_hellinger"], **style, clip_on=False)
    _log_scale(axes, table["mean_hellinger"].to_numpy(float))
    seconds = table["seconds"].dropna()
    decades = 10 ** np.floor(np.log10(seconds.min())), 10 ** np.ceil(np.log10(seconds.max()))
    axes.set(xlabel="seconds", ylabel=_ERROR, xscale="log", xlim=decades)
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    _legend(figure, groups)
    return figure


def experiment(table: "pandas.DataFrame", label: str = "model") -> "Figure":
    """Error, convergence and sweeps for each model and setting: means over the runs that did not fail.

    Models whose labels are numbers lie along an axis, which is named ``label``.
    """
    import pandas

    groups, models = _settings(table), table["model"].unique()
    is_numeric = pandas.api.types.is_numeric_dtype(table["model"])
    models = np.sort(models) if is_numeric else models
    x = models if is_numeric else np.arange(len(models))
    figure, panels = canvas.charts(3, 3.7, 3.8 if is_numeric else 4.6)
    measures = {"mean_hellinger": _ERROR, "converged": "share of runs that converged", "iterations": "sweeps"}
    for axes, (column, name) in zip(panels, measures.items(), strict=True):
        for rows, style in zip(groups.values(), _styles(), strict=False):
            means = rows[column].astype(float).groupby(rows["model"]).mean().reindex(models)
            style |= {} if is_numeric else {"linestyle": "none"}
            axes.plot(x, means, **style, clip_on=False)
        if column == "converged":
            axes.set_ylim(-0.03, 1.03)
        else:
            _log_scale(axes, np.concatenate([line.get_ydata() for line in axes.lines]))
        axes.set(xlabel=label if is_numeric else "", ylabel=name)
        if not is_numeric:
            every = len(models) // 25 + 1
            names = [printable(model)[-24:] for model in models[::every]]
            axes.set_xticks(x[::every], names, rotation=90, size=8, parse_math=False)
            axes.set_xlim(-0.5, len(models) - 0.5)
    _legend(figure, groups, 3)
    return figure


def require_comparison(given: object) -> Comparison:
    if not isinstance(given, Comparison):
        raise OptionError(f"expected the result of compare() on a discrete model, not {type(given).__name__}")
    return given


def _settings(table: "pandas.DataFrame") -> dict[str, "pandas.DataFrame"]:
    """An experiment's finished runs for each setting, named by what differs between the settings."""
    if "converged" not in getattr(table, "columns", ()) or (done := table.dropna(subset="converged")).empty:
        raise OptionError("expected the table of an experiment, with a run that did not fail")
    parts = done[["graph", "schedule", "options"]].astype(object).fillna("").astype(str)
    parts["damping"] = [f"damping {'auto' if np.isnan(d) else d}" for d in done["damping"]]
    varied = [column for column in parts if parts[column].nunique() > 1] or ["graph"]
    return dict(list(done.groupby(parts[varied].agg(", ".join, axis=1), sort=False)))


def _styles() -> Iterator[dict[str, Any]]:
    """Open markers of different shapes leave a line visible under another that has the same values."""
    lines = cycle(product(["-", "--", ":"], canvas.COLOURS))
    for (dashes, colour), marker in zip(lines, cycle("osv^Dx+p"), strict=False):
        yield {
            "color": colour,
            "linestyle": dashes,
            "marker": marker,
            "markerfacecolor": "none",
            "markersize": 5,
        }


def _log_scale(axes: "Axes", values: np.ndarray) -> None:
    """Whole decades, with a place for 0 below them if a value needs it."""
    values = values[np.isfinite(values)]
    if not len(positive := values[values > _ROUNDING]):
        axes.set(ylim=(0, 1), yticks=[0] * bool(len(values)))
        axes.text(
            0.5, 0.5, "all 0" if len(values) else "no exact answer", ha="center", transform=axes.transAxes
        )
        return
    low, high = 10 ** np.floor(np.log10(positive.min())), 10 ** np.floor(np.log10(positive.max()) + 1)
    if len(positive) == len(values):
        axes.set(yscale="log", ylim=(low, high))
    else:
        axes.set_yscale("symlog", linthresh=low, linscale=0.5, subs=range(2, 10))
        axes.set_ylim(0, high)
    axes.tick_params(axis="y", which="minor", labelleft=False)


def _legend(figure: "Figure", labels: Iterable[object], columns: int = 2) -> None:
    texts, lines = [shortened(label, 48) for label in labels], figure.axes[0].lines
    _literal(
        figure.legend(lines, texts, loc="outside upper center", ncols=columns, frameon=False, fontsize=9)
    )


def _literal(legend: "Legend") -> None:
    for text in legend.get_texts():
        text.set_parse_math(False)
