"""The stages for models with zeros: find a possible assignment and, in a formula, count and sample."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cliquebp._support.arrays import Floats
from cliquebp.errors import TooLargeError
from cliquebp.graph.scopes import Scopes
from cliquebp.inference import costs
from cliquebp.inference.anytime.averages import Averages, Estimate
from cliquebp.inference.anytime.turns import Planning, Scripted, Stage
from cliquebp.inference.bounds.mini_bucket import in_logs
from cliquebp.inference.counting import sampling
from cliquebp.inference.counting.chains import SolutionChains
from cliquebp.inference.counting.counter import Counter
from cliquebp.inference.counting.weighted import Weighted
from cliquebp.inference.exact.planning import Planner
from cliquebp.inference.reduce import backbone
from cliquebp.inference.reduce.clauses import Encoding
from cliquebp.inference.reduce.formulas import Reduced
from cliquebp.inference.reduce.search import Finder
from cliquebp.inference.solution import Solution
from cliquebp.inference.weights import Mean, singles_and_peaks
from cliquebp.model.factors import Factors

_CONFLICTS, _CONFLICT_WORK = 500, 30_000
_MOST_BACKBONE_SLICES = 100
# A formula with more literals is compiled only if its treewidth gives some hope.
_LARGE = 200_000
_HEAD_START, _LONGEST_TRY = 2e8, 3e9
_CHAINS, _LEAST_DRAWS = 4, 16
_LEAST_EFFORT, _MOST_EFFORT, _LEAST_MOVES = 2e6, 4e7, 16


class DecidingStage(Stage):
    """Greedily at once, and then with the SAT solver, which raises ``ImpossibleEvidenceError`` if it can."""

    def __init__(self, factors: Factors, guide: Floats) -> None:
        self._finder, self._guide, self._loading = Finder(factors), guide, costs.sat_solver(factors)
        self.witness = self._finder.near(guide, 0)

    @property
    def next_work(self) -> float:
        return self._loading + _CONFLICTS * _CONFLICT_WORK if self.witness is None else math.inf

    @property
    def share(self) -> float:
        return 4.0

    def step(self) -> None:
        try:
            self.witness, self._loading = self._finder.near(self._guide, _CONFLICTS), 0
        except TooLargeError:
            self._loading = math.inf


class CountingStage(Scripted):
    """Compiles a formula. It may be ``given`` a counter for the first variables, which define the others."""

    def __init__(
        self,
        factors: Factors,
        deciding: DecidingStage,
        planning: Planning,
        memory: float,
        given: Counter | None,
    ) -> None:
        self._factors, self._deciding, self._planning, self._memory = factors, deciding, planning, memory
        self.counter, self.log_constant = given, 0.0
        self.exact: Solution | None = None
        self.is_promising = True
        self._reduced: Reduced | None = None
        script = self._steps() if given or _is_formula(factors) else iter(())
        super().__init__(script, lambda: 4.0 if self.is_promising else 0.4)

    @property
    def next_work(self) -> float:
        is_hopeless = len(self._factors.scopes) > _LARGE and self._planning.cost == math.inf
        return math.inf if is_hopeless or self._deciding.witness is None else super().next_work

    @property
    def lead(self) -> float:
        planner = self._planning.planner
        return -1 if planner and self.next_work < math.inf and self._goes_before(planner) else super().lead

    def _goes_before(self, planner: Planner) -> bool:
        """The cost of a circuit shows only as it grows, so it gets a trial before a long exact run."""
        is_costed = planner.is_satisfied or planner.rounds >= 2  # Before that, no zero has spread.
        if is_costed and self.is_promising and self.spent < _HEAD_START < planner.cost / 10:
            return True
        trial = planner.spent / 3
        if planner.best and planner.is_satisfied:
            run = planner.cautious_cost * planner.runs
            trial += min(run / 7, _HEAD_START)
            if self.counter and _HEAD_START / 4 < self.spent < min(2 * run, _LONGEST_TRY):
                return self.counter.expected_work < 3 * run or self.spent < trial
        return self.spent + self.next_work / 2 < trial

    def _steps(self) -> Iterator[float]:
        if self.counter is None:
            yield costs.compiler(Scopes.of(self._factors))
            finder = backbone.Backbone(Reduced.of(Encoding.of(self._factors).formula, self._deciding.witness))
            for _ in range(_MOST_BACKBONE_SLICES):
                yield 1.3 * backbone.SLICE
                finder.advance()
                if finder.is_complete:
                    break
            self._reduced = finder.reduced().merged()
            logs, constant = singles_and_peaks(in_logs(self._factors))
            weighted = Weighted.of(self._reduced, logs, np.ones(len(self._factors.cards), bool), constant)
            self.counter, self.log_constant = Counter(weighted, self._memory), weighted.log_constant
        while not self.counter.circuit:
            yield self.counter.next_work
            self.counter.advance()
            self.is_promising = self.counter.is_promising
        found = self.counter.solution().scaled(self.log_constant)
        self.exact = replace(
            found, marginals=np.resize(self.expand(found.marginals), self._factors.cards.sum())
        )

    def with_backbone(self, marginals: Floats) -> Floats:
        """These marginals, but exact for the variables that are known to be forced."""
        if self._reduced is None:
            return marginals
        forced = self._reduced.forced
        return np.where(forced.reshape(-1, 2).any(axis=1).repeat(2), forced, marginals)

    def expand(self, marginals: Floats) -> Floats:
        """From the counter's variables to the factors', or to the first of those."""
        return self._reduced.expand(marginals) if self._reduced else marginals


class DrawingStage(Stage):
    """Estimates a formula's count and marginals from sampled solutions. ``trust`` is their weight."""

    def __init__(self, counting: CountingStage) -> None:
        self._counting = counting
        self.sampler: sampling.SolutionSampler | None = None
        self.estimate: Mean | None = None
        self.drawn: sampling.Drawn | None = None
        self.trust = self._due = 0.0

    @property
    def next_work(self) -> float:
        counter = self._counting.counter
        return 1.5 * sampling.SLICE if counter and counter.spent else math.inf

    @property
    def share(self) -> float:
        return (0.4 if self.estimate is None or self.estimate.error < 1 else 0.15) + self.trust

    def step(self) -> None:
        counter = self._counting.counter
        assert counter
        self.sampler = self.sampler or sampling.SolutionSampler(counter.weighted, counter.tree[0])
        self.sampler.advance()
        found = self.sampler.estimate
        self.estimate = found and found._replace(log=found.log + self._counting.log_constant)
        if len(self.sampler.draws) >= _LEAST_DRAWS and self.spent >= self._due:
            drawn, self._due = self.sampler.marginals(), 1.2 * self.spent
            self.drawn = drawn._replace(marginals=self._counting.expand(drawn.marginals))


class ChainStage(Stage):
    """Estimates a formula's marginals by Markov chains, which start from sampled solutions.

    ``trust`` is their weight in the answer, and ``interest`` how much marginals matter beside the count.
    """

    def __init__(
        self, counting: CountingStage, drawing: DrawingStage, memory: float, interest: float
    ) -> None:
        self._counting, self._drawing, self._memory, self._interest = counting, drawing, memory, interest
        self._chains: tuple[SolutionChains, Averages] | None = None
        self.estimate: Estimate | None = None
        self.trust = 0.5

    @property
    def next_work(self) -> float:
        counter, sampler = self._counting.counter, self._drawing.sampler
        if not (counter and sampler and len(sampler.draws) >= _CHAINS):
            return math.inf
        return _CHAINS * costs.block_move(counter.weighted.formula.scopes, self._effort)

    @property
    def share(self) -> float:
        return self._interest * (0.15 + self.trust * (0.9 if self._counting.is_promising else 4))

    def step(self) -> None:
        counter, sampler = self._counting.counter, self._drawing.sampler
        assert counter and sampler
        if self._chains is None:
            chains = SolutionChains(counter.weighted, counter.tree[0], sampler.heaviest(_CHAINS))
            self._chains = (
                chains,
                Averages(np.arange(0, len(self._counting.expand(counter.weighted.logs)) + 1, 2)),
            )
        chances = np.column_stack([*map(self._counting.expand, self._chains[0].move(self._effort).T)])
        found = self._chains[1].with_more(chances, np.ones((1, _CHAINS)), _CHAINS)
        self.estimate = found if found.samples >= _LEAST_MOVES else None

    @property
    def _effort(self) -> float:
        """Larger blocks mix better, so they grow with the time spent."""
        return min(_LEAST_EFFORT + self.spent / 200, _MOST_EFFORT, self._memory / _CHAINS)


def _is_formula(factors: Factors) -> bool:
    """Whether all variables have two states, and each table of several only allows and forbids."""
    if (factors.cards != 2).any() or factors.tables.all():
        return False
    start, tables = factors.table_start[:-1], factors.tables
    least = np.minimum.reduceat(np.where(tables > 0, tables, np.inf), start)
    return bool(((least == np.maximum.reduceat(tables, start)) | (np.diff(factors.scope_start) == 1)).all())
