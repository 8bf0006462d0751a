"""A run that passes one message at a time, and whose tables can be read at the scale of the textbook."""

import math
from typing import NamedTuple

import numpy as np

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints, starts
from cliquebp.errors import ImpossibleEvidenceError, OptionError
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.kernel.arithmetic import wide
from cliquebp.kernel.semirings import MAX, SUM
from cliquebp.model.evidence import Evidence


class Scaled(NamedTuple):
    """The table exp(logs + log_scale). On loops the scale grows until it would swallow the digits of logs."""

    logs: Floats
    log_scale: float


class Inspection:
    """Messages have the graph's numbers here: ``m`` goes from ``graph.ends[m]`` to ``graph.ends[m ^ 1]``.

    The kernel scales each σ to a mean of 1. What that leaves out is kept beside each table as a logarithm.
    The run is in wide numbers, since it cannot start again if a float leaves its range.
    """

    def __init__(
        self, propagator: Propagator, options: Iteration, evidence: Evidence, maximize: bool
    ) -> None:
        self._propagator, self._options = propagator, options
        self.graph, layout = propagator.graph, propagator.layout
        self.is_tree = layout.is_tree
        self._run, log_constant = propagator.begin(evidence, MAX if maximize else SUM, is_wide=True)
        if log_constant == -math.inf:
            raise ImpossibleEvidenceError
        # Factors that were constant belong to the first cluster, so that Πβ / Πμ is the model itself.
        self._belief_scales = [float(log_constant)] + [0.0] * (self.graph.cluster_scopes.size - 1)
        self._separator_scales = [0.0] * len(layout.forward)
        self._messages: dict[int, Scaled] = {}
        self._from_kernel = layout.graph_messages
        self._to_kernel = np.argsort(self._from_kernel)
        self._rng = np.random.default_rng(self._options.seed)
        self._simplified, self._own_start = propagator.simplified, starts(propagator.factors.cards)
        self._place, self._states = self._simplified.place, self._simplified.states

    def origin(self, variable: int) -> tuple[int, Ints]:
        """The model's number for a variable of the graph, and those of its states that the graph has."""
        outer = int(self._simplified.variables[variable])
        states = self._states[self._own_start[variable] : self._own_start[variable + 1]]
        return outer, states - self._simplified.outer_start[outer]

    def place(self, variable: int) -> int:
        """The graph's number for a variable of the model, or -1 if the model itself settles it."""
        return int(self._place[variable])

    def settled_logs(self, variable: int) -> Floats:
        """The point mass of a variable of the model that has no place in the graph."""
        start = self._simplified.outer_start
        return wide.logs(self._simplified.settled[start[variable] : start[variable + 1]].astype(float))

    def between(self, source: int, target: int) -> list[int]:
        """The messages from one cluster to another: one for each edge that joins them."""
        return self._from_kernel[self._propagator.messages([(source, target)])].tolist()

    def sweep(self) -> list[int]:
        """The messages of the engine's next sweep."""
        schedule, every = self._options.schedule, self._propagator.layout.sweep
        if not isinstance(schedule, str):
            return self._from_kernel[schedule].tolist()
        if schedule not in ("sweeps", "random"):
            raise OptionError(f"the {schedule} schedule has no list of messages to step through")
        return self._from_kernel[self._rng.permutation(every) if schedule == "random" else every].tolist()

    def require_room(self, messages: list[int]) -> None:
        """Refuse to keep the tables of these messages if they would not fit."""
        if len(messages) * self._propagator.layout.largest_table * 32 > memory.ALWAYS_FITS:
            numbers, graph = np.array(messages), self.graph
            beliefs = graph.cluster_scopes.entries()[graph.ends[numbers ^ 1]].sum()
            separators = graph.separator_scopes.entries()[numbers >> 1].sum()
            memory.require(8 * (beliefs + 3 * separators), f"keeping the tables of {len(messages):,} steps")

    def send(self, message: int) -> tuple[Scaled, float]:
        """Pass a message, and return δ and the residual. As in the engine, only the loopy core is damped."""
        run, number, edge = self._run, self._to_kernel[message : message + 1], message >> 1
        source = self.graph.ends[message]
        target = self.graph.ends[message ^ 1]
        earlier = self.message(message)
        damping = float(self._options.damping or 0) if number[0] >= 2 * run.layout.in_trees else 0.0
        before = self.separator(message)
        residual = run.send(number, run.settings._replace(damping=damping))
        log_total = run.log_total(number[0])
        if log_total == -math.inf:
            raise ImpossibleEvidenceError
        size = earlier.logs.size
        scale = self._belief_scales[source] + log_total - math.log(size)
        # δ = σ / μ with 0/0 = 0. It is read off the separator, since the kernel may keep it in registers.
        divisor = np.where(before.logs > -np.inf, before.logs, np.inf)
        delta = Scaled(self.separator(message).logs - divisor, scale - before.log_scale)
        self._separator_scales[edge] = scale
        self._belief_scales[target] += delta.log_scale
        self._messages[message] = Scaled(earlier.logs + delta.logs, earlier.log_scale + delta.log_scale)
        return delta, residual

    def belief(self, cluster: int) -> Scaled:
        return Scaled(self._propagator.belief(self._run, cluster), self._belief_scales[cluster])

    def separator(self, message: int) -> Scaled:
        """μ on the edge of a message."""
        logs = self._run.separator_logs(self._to_kernel[message]).reshape(self._shape(message))
        return Scaled(logs, self._separator_scales[message >> 1])

    def message(self, message: int) -> Scaled:
        """The product of every δ that has gone this way along the edge."""
        return self._messages.get(message) or Scaled(np.zeros(self._shape(message)), 0.0)

    def _shape(self, message: int) -> Ints:
        scopes = self.graph.separator_scopes
        return scopes.cards[scopes.row(message >> 1)]
