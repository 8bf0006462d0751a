"""Every table of a small run, as text."""

from collections.abc import Iterator
from typing import Any

from cliquebp.engines.loopy import LoopyBP
from cliquebp.errors import TooLargeError, require_whole
from cliquebp.lab.stepping.stepper import Stepper
from cliquebp.model.evidence import Observations
from cliquebp.model.nets import Model

MAX_TRACED_ENTRIES = 20_000


def trace(
    model: Model | Any, evidence: Observations | None = None, *, graph: str = "clique", sweeps: int = 1
) -> Iterator[str]:
    """Lines of text: a small model's clusters, the four tables of every message, and the marginals."""
    require_whole(1, sweeps=sweeps)
    engine = LoopyBP(model, graph)
    sizes, ends = engine.graph.cluster_scopes.entries(), engine.graph.ends
    entries = sizes.sum() + sizes[ends].sum() + 6 * engine.graph.separator_scopes.entries().sum()
    if entries > MAX_TRACED_ENTRIES:
        raise TooLargeError(
            f"a trace of this model would print {entries:,.0f} numbers in one sweep, and the limit is "
            f"{MAX_TRACED_ENTRIES:,}; look at single messages with cliquebp.Stepper"
        )
    return _trace_lines(Stepper(engine, evidence), sweeps, engine.options.tolerance)


def _trace_lines(stepper: Stepper, sweeps: int, tolerance: float) -> Iterator[str]:
    yield "Beliefs before the first message"
    for cluster in range(len(stepper.graph.clusters)):
        yield from ("", stepper.label(cluster))
        yield from stepper.belief(cluster, normalized=False).lines(whole=True)
    for sweep in range(1, sweeps + 1):
        steps = stepper.sweep()
        residual = max((step.residual for step in steps), default=0.0)
        yield from ("", f"Sweep {sweep}: {len(steps)} messages, residual {residual:.2g}")
        for step in steps:
            yield ""
            yield from step.lines(whole=True)
        if stepper.exact or residual <= tolerance:
            break
    verdict = "converged" if residual <= tolerance else "NOT CONVERGED"
    yield from ("", f"Marginals ({'exact' if stepper.exact else 'approximate, ' + verdict})")
    for variable in stepper.model.variables:
        yield from stepper.marginal(variable).lines(whole=True)
