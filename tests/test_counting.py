"""Each method of counting on its own, against enumeration."""

import math
from itertools import product

import numpy as np
import pytest
from reference import never_exact

import cliquebp as cb
from cliquebp.inference.counting.chains import SolutionChains
from cliquebp.inference.counting.compiling import Compiler
from cliquebp.inference.counting.counter import Counter
from cliquebp.inference.counting.residues import Counting
from cliquebp.inference.counting.sampling import SolutionSampler
from cliquebp.inference.counting.weighted import Weighted
from cliquebp.inference.exact.plans import Thresholds
from cliquebp.inference.reduce.backbone import Backbone
from cliquebp.inference.reduce.clauses import Clauses
from cliquebp.inference.reduce.formulas import Reduced
from cliquebp.inference.reduce.search import Finder
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.factors import Factors
from cliquebp.sat.deciding import decide
from cliquebp.sat.encoding import as_clauses

COUNT = 12
CASES = np.array(list(product([0, 1], repeat=COUNT)))


def formulas(seed, number):
    """Random clauses and AND gates, with their solutions."""
    rng = np.random.default_rng(seed)
    while number:
        widths = rng.choice([2, 2, 3, 3, 3, 4, 9], rng.integers(1, 30))
        rows = [2 * rng.choice(COUNT, k, replace=False) + rng.integers(2, size=k) for k in widths]
        for _ in range(rng.integers(5)):
            y, a, b = 2 * rng.choice(COUNT, 3, replace=False) + rng.integers(2, size=3)
            rows += [np.array(row) for row in ([y ^ 1, a], [y ^ 1, b], [y, a ^ 1, b ^ 1])]
        solutions = CASES[np.all([(CASES[:, row >> 1] == row & 1).any(axis=1) for row in rows], axis=0)]
        if len(solutions):
            number -= 1
            yield Clauses.of(COUNT, rows), solutions, rng


def as_weighted(formula, solution, logs=None, shown=None):
    logs, shown = (
        np.zeros(2 * COUNT) if logs is None else logs,
        np.ones(COUNT, bool) if shown is None else shown,
    )
    return Weighted.of(Reduced.of(formula, solution), logs, shown)


def compiled(weighted):
    counter = Counter(weighted, 2**30)
    while not counter.circuit:
        counter.advance()
    return counter


def weight(solutions, logs, shown):
    distinct = np.unique(solutions * shown, axis=0)
    return np.logaddexp.reduce(logs.reshape(-1, 2)[np.arange(COUNT), distinct] @ shown), len(distinct)


def test_the_backbone_is_what_all_solutions_share():
    for formula, solutions, _ in formulas(0, 100):
        finder = Backbone(Reduced.of(formula, solutions[0]))
        while not finder.is_complete:
            finder.advance()
        expected = np.column_stack([~solutions.any(axis=0), solutions.all(axis=0)]).ravel()
        assert finder.reduced().merged().forced.tolist() == expected.tolist()


def test_circuits_before_and_after_elimination():
    gone = 0
    for formula, solutions, rng in formulas(1, 150):
        logs = rng.choice([0, 0, 0, 0, 0, 1.5, -900], 2 * COUNT)
        shown = rng.random(COUNT) < rng.choice([0.5, 1])
        whole, (log_weight, number) = (
            as_weighted(formula, solutions[-1], logs, shown),
            weight(solutions, logs, shown),
        )
        for weighted in whole, whole.eliminated():
            counter = compiled(weighted)
            assert counter.circuit.solutions() == number
            assert counter.solution().log_z + weighted.log_constant == pytest.approx(log_weight, abs=1e-9)
            assert weighted.bounds[0] - 1e-9 <= log_weight <= weighted.bounds[1] + 1e-9
        gone += COUNT - weighted.formula.variables
    assert gone > 300


def test_a_compiler_may_pause_anywhere():
    for formula, solutions, rng in formulas(2, 40):
        order, everything = rng.permutation(COUNT), np.ones(COUNT, bool)
        compiler = Compiler(formula, solutions[0], everything, order, rng.random(COUNT))
        while not (circuit := compiler.advance(300)):
            pass
        assert circuit.solutions() == len(solutions)


def test_residues_count_in_branches():
    splitting = Thresholds(small_tree=0, worth_trying=0, roomy=64, roomy_growth=9)
    for formula, solutions, rng in formulas(3, 30):
        solver = Counting(thresholds=splitting if rng.integers(2) else Thresholds())
        solver.solve(solver.plan(as_weighted(formula, solutions[0]).problem()))
        assert solver.solutions == len(solutions)


@pytest.mark.parametrize("seed", range(3))
def test_long_counts_are_the_same_by_residues_and_on_a_circuit(seed):
    formula = as_clauses(cb.generators.planted_2sat(600, 450, seed=seed).formula)
    weighted = Weighted.of(decide(formula, 1).reduced, np.zeros(1200), np.ones(600, bool))
    solver = Counting()
    solver.solve(solver.plan(weighted.problem()))
    assert solver.solutions == compiled(weighted).circuit.solutions() > 2**300


def test_sampled_solutions_estimate_the_count():
    for formula, solutions, rng in formulas(4, 8):
        logs, shown = rng.normal(0, 0.5, 2 * COUNT), rng.random(COUNT) < 0.8
        weighted = as_weighted(formula, solutions[0], logs, shown)
        sampler = SolutionSampler(weighted, np.arange(COUNT))
        for _ in range(3):
            sampler.advance()
        estimate = sampler.estimate
        assert (
            abs(estimate.log + weighted.log_constant - weight(solutions, logs, shown)[0])
            < 4 * estimate.error + 1e-9
            < 0.5
        )


def chances_of(solutions, logs):
    weights = np.exp(logs.reshape(-1, 2)[np.arange(COUNT), solutions].sum(axis=1))
    return weights / weights.sum()


def test_a_circuit_draws_solutions_by_their_weight():
    for formula, solutions, rng in formulas(7, 6):
        logs, everything = rng.normal(0, 0.7, 2 * COUNT), np.ones(COUNT, bool)
        circuit = Compiler(formula, solutions[0], everything, np.arange(COUNT), np.zeros(COUNT)).advance(1e9)
        chances = circuit.weighed(wide.from_logs(logs))[1]
        draws = np.array([circuit.drawn(chances, rng) for _ in range(2000)])
        assert {*map(tuple, draws)} <= {*map(tuple, solutions)}
        pairs = solutions.T @ (chances_of(solutions, logs)[:, None] * solutions)
        assert draws.T @ draws / len(draws) == pytest.approx(pairs, abs=0.05)


@pytest.mark.parametrize("effort", [3000, 1e9])
def test_chains_of_compiled_blocks_estimate_the_marginals(effort):
    for formula, solutions, rng in formulas(8, 3):
        logs = rng.normal(0, 0.5, 2 * COUNT)
        weighted = Weighted(formula, solutions[0], logs, np.ones(COUNT, bool), 0.0)
        chains = SolutionChains(weighted, np.arange(COUNT), list(rng.choice(solutions, 8)))
        mean = np.mean([chains.move(effort) for _ in range(120)], axis=(0, 2))
        assert mean[1::2] == pytest.approx(chances_of(solutions, logs) @ solutions, abs=0.08)


def test_sampled_solutions_estimate_the_marginals():
    for formula, solutions, rng in formulas(9, 5):
        logs = rng.normal(0, 0.5, 2 * COUNT)
        sampler = SolutionSampler(
            Weighted(formula, solutions[0], logs, np.ones(COUNT, bool)), np.arange(COUNT)
        )
        sampler.advance()
        drawn = sampler.marginals()
        assert drawn.marginals[1::2] == pytest.approx(chances_of(solutions, logs) @ solutions, abs=0.08)
        assert drawn.error < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_an_estimated_count_of_a_circuit_is_near_that_of_its_inputs(seed):
    """Each of the 2^50 inputs sets all gates, which an unsuitable order of drawing takes long to find."""
    rng, clauses = np.random.default_rng(seed), []
    for gate in range(51, 651):
        a, b = ((1 + rng.choice(gate - 1, 2, replace=False)) * rng.choice([-1, 1], 2)).tolist()
        if rng.random() < 0.2:
            clauses += [[-gate, a, b], [-gate, -a, -b], [gate, -a, b], [gate, a, -b]]
        else:
            clauses += [[-gate, a], [-gate, b], [gate, -a, -b]]
    post = never_exact(cb.sat_net(clauses), 1e9).infer()
    assert post.log_evidence == pytest.approx(-600 * math.log(2), abs=0.3)
    assert [post[v][True] for v in range(1, 51)] == pytest.approx([0.5] * 50, abs=0.12)


def colouring(nodes, edges, colours):
    return Factors.of(np.full(nodes, colours), edges, [1 - np.eye(colours)] * len(edges))


def test_the_search_decides_models_with_many_states():
    rng, verdicts = np.random.default_rng(5), set()
    for _ in range(60):
        edges = [rng.choice(8, 2, replace=False) for _ in range(rng.integers(12, 24))]
        factors, allowed = colouring(8, edges, 3), rng.random(24) * (rng.random(24) < 0.95)
        cases = np.array(list(product(range(3), repeat=8)))
        is_proper = np.all([cases[:, a] != cases[:, b] for a, b in edges], axis=0)
        exists = (is_proper & allowed[3 * np.arange(8) + cases].all(axis=1)).any()
        verdicts.add(exists)
        if exists:
            states = Finder(factors).near(allowed, math.inf)
            assert factors.entries_at(states).all()
            assert allowed[3 * np.arange(8) + states].all()
        else:
            with pytest.raises(cb.ImpossibleEvidenceError):
                Finder(factors).near(allowed, math.inf)
    assert len(verdicts) == 2


def test_anytime_bp_proves_a_wide_model_impossible():
    """Four nodes that all touch have no three colours, and BP cannot see that."""
    rng = np.random.default_rng(6)
    edges = [rng.choice(300, 2, replace=False).tolist() for _ in range(500)]
    edges += [[a, b] for a in range(4) for b in range(a)]
    net = cb.MarkovNetwork(dict.fromkeys(range(300), range(3)), [cb.Factor(e, 1 - np.eye(3)) for e in edges])
    with pytest.raises(cb.ImpossibleEvidenceError):
        cb.AnytimeBP(net, work=3e8).infer()


def test_anytime_bp_compiles_a_formula_that_is_too_wide_for_a_tree():
    net = cb.generators.random_ksat(80, 300, 3, seed=1)
    post, result = cb.AnytimeBP(net, work=5e9).infer(), cb.solve_sat(net, seconds=60)
    assert post.exact
    assert "circuit" in post.method
    assert post.log_evidence == pytest.approx(math.log(result.solutions / 2**80))
    assert post.values_by_state == pytest.approx(result.marginals.values_by_state)
