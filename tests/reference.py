"""Independent references and seeded random models. The references use no engine."""

import numpy as np
import pytest
from scipy.special import logsumexp

import cliquebp as cb
from cliquebp.graph.slicing import Sizes
from cliquebp.inference.exact.plans import Thresholds
from cliquebp.inference.exact.solver import Exact


class BruteForce:
    """The full joint table, in logs."""

    def __init__(self, model, evidence=None, likelihoods=None):
        self.model, self.names = model, [*model.variables, *model.hidden]
        self.logs = np.zeros([len(model.states(name)) for name in self.names])
        for factor in model.tables():
            self._times(factor.variables, factor.table)
        for name, seen in [*model.observed.items(), *(evidence or {}).items()]:
            self._times(
                [name], [s in seen if isinstance(seen, set) else s == seen for s in model.states(name)]
            )
        for name, weights in (likelihoods or {}).items():
            self._times([name], weights)
        self.possible = self.logs.max() > -np.inf
        self.log_z = logsumexp(self.logs) if self.possible else -np.inf

    def _times(self, variables, table):
        axes = [self.names.index(name) for name in variables]
        with np.errstate(divide="ignore"):
            logs = np.log(np.asarray(table, float))
        shape = [n if axis in axes else 1 for axis, n in enumerate(self.logs.shape)]
        self.logs = self.logs + logs.transpose(np.argsort(axes)).reshape(shape)

    def log_joint(self, variables):
        moved = np.moveaxis(self.logs, [self.names.index(name) for name in variables], range(len(variables)))
        return logsumexp(moved.reshape(*moved.shape[: len(variables)], -1), axis=-1) - self.log_z

    def joint(self, variables):
        return np.exp(self.log_joint(variables))

    def log_weight(self, assignment):
        assignment = {**self.model.observed, **assignment}
        return self.logs[tuple(self.model.states(name).index(assignment[name]) for name in self.names)]


def assert_exact(posterior, truth):
    """Right to nine digits however small, and zero exactly where the truth is."""
    np.testing.assert_allclose(posterior.log_evidence, truth.log_z, rtol=1e-11, atol=1e-9)
    for name in posterior:
        assert_table(posterior[name].values, truth.log_joint([name]))


def assert_table(values, logs):
    np.testing.assert_allclose(values, np.exp(logs), rtol=1e-9, atol=1e-300)
    np.testing.assert_array_equal(values == 0, logs == -np.inf)


def check_exact_engine(engine, rng):
    model = engine.model
    evidence, likelihoods = random_query(rng, model)
    truth = BruteForce(model, evidence, likelihoods)
    if not truth.possible:
        for query in (engine.infer, engine.most_probable):
            with pytest.raises(cb.ImpossibleEvidenceError):
                query(evidence, likelihoods)
        return
    posterior = engine.infer(evidence, likelihoods)
    assert posterior.exact
    assert posterior.converged
    assert_exact(posterior, truth)
    some = [model.variables[i] for i in rng.permutation(len(model.variables))[:3]]
    assert_table(posterior.joint(some).values, truth.log_joint(some))
    assert_exact(engine.infer(evidence, likelihoods, targets=some[:2]), truth)
    best = engine.most_probable(evidence, likelihoods)
    assert best.exact
    assert truth.log_weight(best) == pytest.approx(truth.logs.max(), abs=1e-9)
    assert best.log_probability == pytest.approx(truth.logs.max(), abs=1e-9)


def splitting(model):
    """An exact engine whose thresholds are so low that small models are searched for, streamed and split."""
    engine, sizes = cb.JunctionTree(model), Sizes(8, 8, 8, 1)
    tiny = Thresholds(reused=-1, small_tree=-1e9, roomy=2000, roomy_growth=3, worth_trying=0, slicing=sizes)
    engine.solver = Exact(thresholds=tiny)
    return engine


def never_exact(model, work):
    """An engine that has only its approximate stages."""
    engine = cb.AnytimeBP(model, work=work)
    engine.exact.solver = Exact(thresholds=Thresholds(reused=-1, at_once=0), max_work=0)
    return engine


def random_table(rng, shape, zeros, decades):
    table = 10 ** rng.uniform(-decades, decades, shape)
    return np.where(rng.random(shape) < zeros, 0, table)


def random_markov(rng, *, tree=False, zeros=0.0, decades=1, size=8, states=3):
    """Includes one-state and isolated variables, empty scopes and repeated scopes."""
    count = rng.integers(1, size + 1)
    cards = rng.integers(1, states + 1, count) + (rng.random(count) < 0.3)
    scopes = []
    if tree:
        for v in range(count):
            earlier = scopes[rng.integers(len(scopes))] if scopes else []
            scopes.append(list(rng.permutation([v, *(u for u in earlier if rng.random() < 0.6)])))
    else:
        for _ in range(rng.integers(0, 2 * count + 2)):
            scopes.append(list(rng.permutation(count)[: rng.choice([0, 1, 2, 2, 2, 3, 3, 4])]))
    factors = [
        cb.Factor([f"x{v}" for v in scopes[i]], random_table(rng, cards[scopes[i]], zeros, decades))
        for i in rng.permutation(len(scopes))
    ]
    return cb.MarkovNetwork(
        {f"x{v}": [f"s{i}" for i in range(card)] for v, card in enumerate(cards)}, factors
    )


def random_bayes(rng, *, zeros=0.0, size=8, parents=3):
    count = rng.integers(1, size + 1)
    cards, nodes = rng.integers(2, 4, count), []
    for v in range(count):
        chosen = list(rng.permutation(v)[: rng.integers(0, parents + 1)])
        table = random_table(rng, (*cards[chosen], cards[v]), zeros, 1)
        table[..., rng.integers(cards[v])] += table.sum(axis=-1) == 0
        table /= table.sum(axis=-1, keepdims=True)
        nodes.append(
            cb.Node(f"x{v}", [f"s{i}" for i in range(cards[v])], table, parents=[f"x{u}" for u in chosen])
        )
    return cb.BayesNet([nodes[i] for i in rng.permutation(count)])


def random_query(rng, model):
    """Evidence and likelihoods: single states, sets of states, and weights."""
    evidence, likelihoods = {}, {}
    for name in model.variables:
        states, draw = model.states(name), rng.random()
        if draw < 0.15:
            evidence[name] = states[rng.integers(len(states))]
        elif draw < 0.25:
            evidence[name] = {states[i] for i in rng.integers(len(states), size=2)}
        if rng.random() < 0.15:
            likelihoods[name] = rng.random(len(states))
    return evidence, likelihoods


def grid(side, rng, coupling=1.0):
    """A spin glass on a square lattice."""
    cells = [(row, column) for row in range(side) for column in range(side)]
    factors = [cb.Factor([cell], np.exp(rng.normal(0, 0.3, 2))) for cell in cells]
    for row, column in cells:
        for other in [(row + 1, column), (row, column + 1)]:
            if max(other) < side:
                strength = rng.uniform(-coupling, coupling)
                factors.append(
                    cb.Factor([(row, column), other], np.exp(strength * np.array([[1, -1], [-1, 1]])))
                )
    return cb.MarkovNetwork(dict.fromkeys(cells, (-1, 1)), factors)


def wide_gates():
    """A noisy-OR and an XOR that are both stored as chains, and a reading of the two."""
    roots = [cb.Node(v, [False, True], [0.9 - v / 20, 0.1 + v / 20]) for v in range(8)]
    gates = [cb.NoisyOr("or", {v: 0.2 + v / 10 for v in range(8)}), cb.Xor("xor", range(5))]
    table = [[[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7], [0.2, 0.8]]]
    return cb.BayesNet([*roots, *gates, cb.Node("seen", [False, True], table, parents=["or", "xor"])])


def sprinkler():
    states = ["no", "yes"]
    wet = [[[1, 0], [0.1, 0.9]], [[0.1, 0.9], [0.01, 0.99]]]
    return cb.BayesNet(
        [
            cb.Node("cloudy", states, [0.5, 0.5]),
            cb.Node("sprinkler", states, [[0.5, 0.5], [0.9, 0.1]], parents=["cloudy"]),
            cb.Node("rain", states, [[0.8, 0.2], [0.2, 0.8]], parents=["cloudy"]),
            cb.Node("wet", states, wet, parents=["sprinkler", "rain"]),
        ]
    )
