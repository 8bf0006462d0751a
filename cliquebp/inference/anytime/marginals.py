"""Ever better marginals, and ever closer bounds on ln Z."""

from collections.abc import Iterator
from dataclasses import replace

from cliquebp._support.arrays import Ints
from cliquebp.graph.scopes import Scopes
from cliquebp.inference import costs
from cliquebp.inference.anytime.annealing import Annealing
from cliquebp.inference.anytime.budget import Budget
from cliquebp.inference.anytime.constraints import ChainStage, CountingStage, DecidingStage, DrawingStage
from cliquebp.inference.anytime.mixing import best_log_z, mixed
from cliquebp.inference.anytime.stages import GibbsStage, JoinGraphStage
from cliquebp.inference.anytime.turns import Planning, Scripted, Stage, take_turns
from cliquebp.inference.bounds.bracket import Bracket
from cliquebp.inference.counting.counter import Counter
from cliquebp.inference.exact.solver import Exact
from cliquebp.inference.joining import overlaid
from cliquebp.inference.reduce.backbone import without_impossible_states
from cliquebp.inference.reduce.clauses import literals_of
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.inference.solution import Solution


def improving_marginals(
    problem: Problem, relevant: Problem, solver: Exact, budget: Budget, counter: Counter | None = None
) -> Iterator[Solution]:
    """``relevant`` is the part of a Bayes net that the evidence depends on. If that is easy, it is exact.

    A formula may come with a ``counter`` that has begun on it.
    """
    simplified = problem.simplified()
    if planner := solver.at_a_glance(problem, simplified):
        yield replace(solver.solve(planner), work=1)
        return
    if counter is None and (narrower := without_impossible_states(problem, simplified)):
        problem, simplified = narrower, narrower.simplified()
    stages = _Stages(problem, relevant, simplified, solver, counter)
    budget.spent = stages.joining.spent
    yield from take_turns(stages.all, stages.planning, budget, stages.best, solver.solve)
    if stages.joining.tree:
        solver.solved(stages.joining.tree, stages.joining.latest.log_z)


class _Stages:
    """They work on the simplified problem, and ``best`` is their answer to the outer one."""

    def __init__(
        self,
        problem: Problem,
        relevant: Problem,
        simplified: Simplified,
        solver: Exact,
        counter: Counter | None,
    ) -> None:
        factors, memory = simplified.factors, solver.planned_memory
        self._simplified, self._relevant, self._part = simplified, relevant, None
        self._is_for_count = counter is not None
        self.planning = Planning(solver, problem, simplified)
        self.joining = JoinGraphStage(factors, memory / 2, self.planning, self._is_for_count)
        self._gibbs = GibbsStage(factors, self.joining, memory / 4)
        self._annealing = Annealing(factors, memory / 16)
        guide = self.joining.latest.marginals.copy()
        if counter:
            guide[: len(counter.weighted.logs)] = literals_of(counter.weighted.solution)
        self._deciding = DecidingStage(factors, guide)
        self._counting = CountingStage(factors, self._deciding, self.planning, memory / 4, counter)
        self._drawing = DrawingStage(self._counting)
        self._chains = ChainStage(self._counting, self._drawing, memory / 8, 0.25 if counter else 1)
        annealing = Scripted(self._annealing.script(), self._annealing_share)
        self.all: list[Stage] = [self.joining, self._gibbs, annealing]
        self.all += [self._deciding, self._counting, self._drawing, self._chains]

        is_whole = relevant.barren.sum() == problem.barren.sum()
        inner = simplified if is_whole else relevant.simplified()
        self._bracket, self._offered = Bracket(relevant, inner, memory / 8), list[Ints | None]()
        if not is_whole and (planner := solver.at_a_glance(relevant, inner)):
            self._part = solver.solve(planner)
            self._bracket.low = self._bracket.high = self._part.log_z
        else:
            # The first steps gain the most. After them each bound has a small share.
            first = 1e7 + 4 * costs.mini_buckets(Scopes.of(inner.factors))
            lowering = self._bracket.lowering(lambda: self.planning.order if is_whole else None)
            self.all += [
                Scripted(lowering, lambda: 0.15, first),
                Scripted(self._bracket.raising(), lambda: 0.05, first),
            ]
        self._trust_in_annealing = 0.0

    def best(self) -> Solution:
        simplified, bracket, annealed = self._simplified, self._bracket, self._annealing.estimate
        for states in self._deciding.witness, annealed and annealed.best:
            if states is not None and not any(states is old for old in self._offered):
                self._offered = [self._deciding.witness, states]
                bracket.offer(simplified.assignment(states))
        if self._counting.exact:
            found = self._counting.exact.scaled(simplified.log_constant)
        else:
            bounds = bracket.low - simplified.log_constant, bracket.high - simplified.log_constant
            found, self._trust_in_annealing = mixed(
                self.joining, self._gibbs.estimate, annealed, self._drawing, self._chains, bounds
            )
            if self._drawing.sampler:  # A step of counting alone must not change the answer; see ``turns``.
                found.marginals = self._counting.with_backbone(found.marginals)
            found = found.scaled(simplified.log_constant)
        if not found.exact:
            own = filter(None, [annealed and annealed.log_z, self._drawing.estimate])
            sampled = [mean._replace(log=mean.log + simplified.log_constant) for mean in own]
            bethe = self.joining.log_z._replace(log=found.log_z)
            sampled += filter(None, [bracket.sampled])
            found.log_z = best_log_z(bethe, sampled, bracket.low, bracket.high)
        found.marginals, witness = simplified.expand(found.marginals), self._deciding.witness
        found.witness = None if witness is None else simplified.assignment(witness)
        found = overlaid(found, self._relevant, self._part) if self._part else found
        return found.within(bracket.low, bracket.high)

    def _annealing_share(self) -> float:
        """The first round must come early. After that it is a check, unless it has found something new."""
        annealing, sampled = self._annealing, self._drawing.estimate
        is_open = self.joining.log_z.error > 1 and not (sampled and sampled.error < 0.5)
        if not self._counting.is_promising and is_open and annealing.failures < 4:
            return 6.0 if self._is_for_count else 2.5  # Nothing else estimates such a formula's count well.
        share = 0.15 + 2.5 * self._trust_in_annealing**2 if annealing.estimate else 1.0
        return share / (1 + annealing.failures) ** 2
