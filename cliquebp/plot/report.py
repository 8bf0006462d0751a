"""A comparison or a posterior as one HTML page that needs no other file and runs no script."""

from html import escape
from itertools import islice
from typing import TYPE_CHECKING

from cliquebp._support.tabular import html_table, printable
from cliquebp.engines.results import Posterior
from cliquebp.formats.files import AnyPath, writing
from cliquebp.lab.comparison import Comparison
from cliquebp.lab.description import size_rows
from cliquebp.plot.canvas import to_svg
from cliquebp.plot.charts import error_against_time, marginals, require_comparison, residuals
from cliquebp.plot.graphs import graphs, network
from cliquebp.plot.monitors import posterior
from cliquebp.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED_OBSERVATIONS = 20
_LISTED_MARGINALS = 2000
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1200px;
       margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
h1 { font-size: 1.6em; margin-bottom: 0 }
h2 { font-size: 1.1em; margin: 1.8em 0 .4em }
section { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em 1.6em .2em 0; border-bottom: 1px solid #e4e4e4 }
th { border-color: #888; font-weight: 600 }
.charts { display: flex; flex-wrap: wrap; gap: 0 2em }
svg { max-width: 100%; height: auto }
p, footer { color: #555 }
footer { margin-top: 3em; font-size: .85em }
"""


def save_report(
    comparison: Comparison, path: AnyPath, title: str = "Loopy beside exact", worst: int = 10
) -> None:
    """Write the comparison's tables, with its ``worst`` variables, and its pictures as inline SVG."""
    require_comparison(comparison)
    with writing(path) as file:
        file.write(_page(comparison, escape(printable(title)), worst))


def save_posterior(post: Posterior, path: AnyPath, title: str) -> None:
    """Write the net with its bar charts, and a table of the marginals."""
    picture = _section("The net", _picture(posterior(post.engine.model, post), "The net"))
    rows = [(printable(name), str(post[name])) for name in islice(post, _LISTED_MARGINALS)]
    heading = "Marginals" if len(rows) == len(post) else f"The first {len(rows):,} of {len(post):,} marginals"
    table = _section(heading, html_table([("variable", "marginal"), *rows]))
    with writing(path) as file:
        file.write(_document(escape(printable(title)), f"<p>{escape(post.summary)}</p>\n{picture}{table}"))


def _page(comparison: Comparison, title: str, worst: int) -> str:
    model = comparison.model
    tables = [_section(heading, html_table(rows)) for heading, rows in comparison.sections(worst)]
    charts = {"Residual per sweep": residuals(comparison.loopy)}
    if comparison.exact:
        charts["Loopy against exact marginals"] = marginals(comparison)
        charts["Error against time"] = error_against_time(comparison)
    diagrams = {
        "The net": network(model, comparison.evidence),
        "The graphs, before the evidence": graphs(model, **comparison.options),
    }
    drawn = {
        heading: _section(heading, _picture(figure, heading))
        for heading, figure in (charts | diagrams).items()
    }
    return _document(
        title,
        f"""<p>{escape(_query(comparison))}</p>
{"".join(tables)}
<div class="charts">
{"".join(map(drawn.__getitem__, charts))}
{_section("The model", html_table([["", ""], *size_rows(model)]))}
</div>
{"".join(map(drawn.__getitem__, diagrams))}""",
    )


def _document(title: str, body: str) -> str:
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
{body}
<footer>cliquebp {__version__}</footer>
</body>
</html>
"""


def _section(heading: str, body: str) -> str:
    return f"<section>\n<h2>{escape(heading)}</h2>\n{body}\n</section>\n"


def _picture(figure: "Figure", heading: str) -> str:
    """A picture shrinks to fit the window only while it can be read, and then scrolls."""
    least = 0.55 * 96 * figure.get_figwidth()
    return f'<div style="min-width:{least:.0f}px">{to_svg(figure, heading)}</div>'


def _query(comparison: Comparison) -> str:
    given = [f"{name} = {state}" for name, state in comparison.evidence.items()]
    given += [f"a likelihood on {name}" for name in comparison.likelihoods]
    if len(given) > _LISTED_OBSERVATIONS:
        given[_LISTED_OBSERVATIONS:] = [f"and {len(given) - _LISTED_OBSERVATIONS:,} more"]
    return printable("Evidence: " + ", ".join(given)) if given else "No evidence"
