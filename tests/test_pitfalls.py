"""Cases on which other engines return NaN, zeros or a wrong answer, on every engine."""

import itertools
import math
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from reference import BruteForce, assert_exact, grid, random_bayes, sprinkler

import cliquebp as cb

ENGINES = {
    "clique": cb.LoopyBP,
    "bethe": partial(cb.LoopyBP, graph="bethe"),
    "joined": partial(cb.LoopyBP, max_table=8),
    "exact": cb.JunctionTree,
    "anytime": partial(cb.AnytimeBP, work=3e8),
}
BINARY = (0, 1)


@pytest.fixture(params=ENGINES)
def build(request):
    return ENGINES[request.param]


def star(prior, tables):
    children = [cb.Node(i, BINARY, table, parents=["root"]) for i, table in enumerate(tables)]
    return cb.BayesNet([cb.Node("root", BINARY, prior), *children])


def all_children_on(net):
    return dict.fromkeys(net.variables[1:], 1)


def test_a_prior_is_not_counted_twice(build):
    net = star([0.6, 0.4], [[[0.9, 0.1], [0.2, 0.8]]] * 3)
    assert build(net).infer()["root"][0] == pytest.approx(0.6)


@pytest.mark.parametrize(("children", "likelihood"), [(120, 1e-3), (3000, 0.1), (5, 1e-300)])
def test_many_unlikely_observations(build, children, likelihood):
    net = star([0.3, 0.7], [[[1 - likelihood, likelihood]] * 2] * children)
    posterior = build(net).infer(all_children_on(net))
    assert posterior["root"].values == pytest.approx([0.3, 0.7])
    assert posterior.log_evidence == pytest.approx(children * math.log(likelihood))


@pytest.mark.parametrize("order", ["for first", "against first", "shuffled"])
@pytest.mark.parametrize(("count", "strong", "weak"), [(2000, 0.9, 0.1), (4, 9e-100, 1e-200)])
def test_overwhelming_evidence_is_overturned(build, order, count, strong, weak):
    favour_0 = [[1 - strong, strong], [1 - weak, weak]]
    tables = np.array([favour_0] * count + [favour_0[::-1]] * (count + 1))
    tables = {"for first": tables, "against first": tables[::-1]}.get(
        order, np.random.default_rng(0).permutation(tables)
    )
    net = star([0.5, 0.5], tables)
    engine = build(net)
    posterior = engine.infer(all_children_on(net))
    assert posterior["root"].values == pytest.approx(
        np.array([weak, strong]) / (weak + strong), rel=1e-9, abs=0
    )
    assert posterior.log_evidence == pytest.approx(
        count * math.log(strong * weak) + math.log((strong + weak) / 2)
    )
    assert engine.most_probable(all_children_on(net))["root"] == 1


def test_a_probability_below_the_range_of_floats_is_not_zero(build):
    net = star([0.5, 0.5], [[[0.1, 0.9], [0.9, 0.1]]] * 1000)
    assert 0 < build(net).infer(all_children_on(net))["root"][1] < 1e-300


@pytest.mark.parametrize("seed", range(12))
def test_convergence_waits_for_tiny_probabilities(seed):
    """Opposite huge fields on a loop of near-equalities: the answer hangs on tiny entries."""
    rng = np.random.default_rng(seed)
    size, names = 12, rng.permutation(12).tolist()
    links = [cb.Factor([names[i], names[(i + 1) % size]], [[1, 1e-60], [1e-60, 1]]) for i in range(size)]
    fields = [cb.Factor([names[0]], [1, 1e-40]), cb.Factor([names[rng.integers(1, size)]], [1e-41, 1])]
    model = cb.MarkovNetwork(dict.fromkeys(range(size), BINARY), [*links, *fields])
    posterior = cb.LoopyBP(model).infer()
    assert posterior.converged
    assert all(marginal[1] > 0.9 for marginal in posterior.values())


@pytest.mark.parametrize("targets", [None, ["alone"]])
def test_impossible_evidence_far_from_the_question(build, targets):
    copies = [cb.Node(i, BINARY, np.eye(2), parents=[i - 1]) for i in range(1, 300)]
    net = cb.BayesNet([cb.Node("alone", BINARY, [0.5, 0.5]), cb.Node(0, BINARY, [0.5, 0.5]), *copies])
    with pytest.raises(cb.ImpossibleEvidenceError):
        build(net).infer({0: 0, 299: 1}, targets=targets)


@pytest.mark.parametrize(
    "query", [({"wet": set()},), ({"wet": "yes"}, {"wet": [1, 0]}), ({}, {"rain": [0, 0]})]
)
def test_evidence_that_allows_no_state(build, query):
    with pytest.raises(cb.ImpossibleEvidenceError):
        build(sprinkler()).infer(*query)


@pytest.mark.parametrize("length", [3, 5, 101])
def test_an_odd_cycle_of_inequalities(build, length):
    pairs = [(i + 1, (i + 1) % length + 1) for i in range(length)]
    clauses = [clause for a, b in pairs for clause in ([a, b], [-a, -b])]
    by_hand = cb.MarkovNetwork(
        dict.fromkeys(range(1, length + 1), ("red", "green", "blue")),
        [cb.Factor(pair, 1 - np.eye(3)) for pair in pairs],
    )
    for model, evidence in (
        (cb.sat_net(clauses), {}),
        (by_hand, {v: {"red", "blue"} for v in by_hand.variables}),
    ):
        for query in build(model).infer, build(model).most_probable:
            with pytest.raises(cb.ImpossibleEvidenceError):
                query(evidence)


def test_two_sat_is_decided_by_loopy_bp():
    for seed in range(150):
        net = cb.generators.random_ksat(8, 16, seed=seed)
        literals = net.formula.literals.reshape(-1, 2)
        values = np.array(list(itertools.product([False, True], repeat=8)))
        if (values[:, abs(literals) - 1] == (literals > 0)).any(axis=2).all(axis=1).any():
            assert np.isfinite(cb.LoopyBP(net).most_probable().log_probability)
        else:
            with pytest.raises(cb.ImpossibleEvidenceError):
                cb.LoopyBP(net).infer()


def test_a_long_chain(build):
    size, stay = 100_000, 1 - 1e-5
    table = [[stay, 1 - stay], [1 - stay, stay]]
    net = cb.BayesNet(
        [
            cb.Node(0, BINARY, [0.5, 0.5]),
            *(cb.Node(i, BINARY, table, parents=[i - 1]) for i in range(1, size)),
        ]
    )
    posterior = build(net).infer({size - 1: 1})
    assert (posterior.exact, posterior.iterations) == (True, 1)
    assert posterior[0][1] == pytest.approx((1 + (2 * stay - 1) ** (size - 1)) / 2)


def test_a_root_with_many_children(build):
    net = star([0.6, 0.4], [[[0.9, 0.1], [0.2, 0.8]]] * 20_000)
    assert build(net).infer({0: 1})[1][1] == pytest.approx((0.06 * 0.1 + 0.32 * 0.8) / 0.38)


def test_crowded_families_that_have_a_junction_tree():
    rng = np.random.default_rng(0)
    families = [["a"], ["b"], ["c"], ["a", "b"], ["b", "c"], ["a", "b", "c"]] * 80
    nodes = [cb.Node(name, BINARY, [0.5, 0.5]) for name in "abc"]
    for i in rng.permutation(len(families)).tolist():
        nodes.append(cb.Node(i, BINARY, rng.dirichlet([1, 1], [2] * len(families[i])), parents=families[i]))
    assert cb.LoopyBP(cb.BayesNet(nodes)).infer().exact


def test_degenerate_models(build):
    one = cb.BayesNet([cb.Node("a", ["only"], [1])])
    assert build(one).infer().to_dict() == {"a": {"only": 1}}
    assert build(one).most_probable() == {"a": "only"}
    evidence = dict.fromkeys(sprinkler().variables, "yes")
    posterior = build(sprinkler()).infer(evidence)
    assert posterior.log_evidence == pytest.approx(math.log(0.5 * 0.1 * 0.8 * 0.99))
    assert all(marginal.values.tolist() == [0, 1] for marginal in posterior.values())
    assert posterior.joint(["wet", "cloudy"]).values.tolist() == [[0, 0], [0, 1]]
    assert build(
        cb.MarkovNetwork({"a": BINARY, "b": ["x", "y", "z"]}, [])
    ).infer().log_evidence == pytest.approx(math.log(6))


@pytest.mark.parametrize("variables", [["sprinkler"], ["sprinkler", "cloudy"]])
def test_a_joint_of_variables_that_were_not_targets(build, variables):
    joint = build(sprinkler()).infer({"cloudy": "yes"}, targets=["rain"]).joint(variables)
    assert joint.values == pytest.approx(BruteForce(sprinkler(), {"cloudy": "yes"}).joint(variables))


def test_identical_tables_count_twice(build):
    factor = cb.Factor(["a"], [1, 3])
    model = cb.MarkovNetwork({"a": BINARY}, [factor, factor])
    assert_exact(build(model).infer(), BruteForce(model))


def test_labels_are_never_positions(build):
    nodes = [
        cb.Node((0, 1), [2, 1], [0.9, 0.1]),
        cb.Node(0, [True, False], [[0.8, 0.2], [0.3, 0.7]], parents=[(0, 1)]),
    ]
    engine = build(cb.BayesNet(nodes))
    assert engine.infer({(0, 1): 1})[0][True] == pytest.approx(0.3)
    assert engine.infer({0: False})[0, 1][2] == pytest.approx(0.18 / 0.25)
    with pytest.raises(cb.EvidenceError, match="choose from 2, 1"):
        engine.infer({(0, 1): 0})


def test_the_order_of_nodes_does_not_matter():
    rng = np.random.default_rng(3)
    net = random_bayes(rng, size=12)
    first, second = (cb.JunctionTree(cb.BayesNet(list(net.nodes())[::step])).infer() for step in (1, -1))
    for name in net.variables:
        assert first[name].values == pytest.approx(second[name].values)


def test_runs_repeat_bit_for_bit_under_another_hash_seed():
    script = (
        "import cliquebp as cb, reference, numpy as np;"
        "net = reference.random_markov(np.random.default_rng(4), size=12);"
        "print(cb.LoopyBP(net).infer({'x0': set(net.states('x0'))}).values_by_state.tobytes().hex())"
    )
    environment = os.environ | {"PYTHONPATH": os.path.dirname(__file__)}
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env=environment | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (({"Wet": "yes"},), "unknown variable 'Wet'; choose from 'cloudy'"),
        (({"wet": "maybe"},), "'wet' has no state 'maybe'; choose from 'no', 'yes'"),
        (({"wet": 1},), "has no state 1"),
        (([("wet", "yes")],), "as a mapping"),
        (({}, {"wet": [1, 2, 3]}), "one number for each"),
        (({}, {"wet": {"yes": 1}}), "one number for each"),
        (({}, {"wet": [1, math.nan]}), "finite"),
    ],
)
def test_mistakes_in_evidence(build, query, message):
    with pytest.raises(cb.EvidenceError, match=message):
        build(sprinkler()).infer(*query)


def test_queries_leave_nothing_behind(build):
    net = sprinkler()
    tables, engine = net.factors.tables.copy(), build(net)
    engine.infer({"wet": "yes"}, {"rain": [0.2, 0.9]})
    with pytest.raises(cb.ImpossibleEvidenceError):
        engine.infer({"wet": "yes", "rain": "no", "sprinkler": "no"})
    assert engine.infer().to_dict() == build(sprinkler()).infer().to_dict()
    assert (net.factors.tables == tables).all()


def test_a_tree_that_is_too_large_is_refused_with_its_size():
    pairs = itertools.combinations(range(50), 2)
    model = cb.MarkovNetwork(
        dict.fromkeys(range(50), BINARY), [cb.Factor(pair, [[1.1, 1], [1, 1.2]]) for pair in pairs]
    )
    with pytest.raises(cb.TooLargeError, match=r"2\^50 entries \(8 PiB\); use AnytimeBP or LoopyBP"):
        cb.JunctionTree(model).infer()
    with pytest.raises(cb.TooLargeError, match="joint of 50"):
        cb.LoopyBP(model).infer().joint(model.variables)


def noisy_or(parents, prior=0.1):
    strengths = dict(enumerate(np.linspace(0.1, 0.9, parents)))
    causes = [cb.Node(i, (False, True), [1 - prior, prior]) for i in range(parents)]
    return cb.BayesNet([*causes, cb.NoisyOr("effect", strengths, leak=0.01)]), np.array([*strengths.values()])


def test_wide_gates_and_clauses(build):
    net, strengths = noisy_or(60)
    off = 0.99 * np.prod(1 - 0.1 * strengths)
    posterior = build(net).infer({"effect": True})
    assert posterior.exact
    assert posterior.log_evidence == pytest.approx(math.log1p(-off))
    assert posterior[59][True] == pytest.approx(0.1 * (1 - off * 0.1 / 0.91) / (1 - off))
    clause = build(cb.sat_net([range(1, 61)])).infer(dict.fromkeys(range(1, 59), False))
    assert clause[60][True] == pytest.approx(2 / 3)


@pytest.mark.parametrize("evidence", [{}, {"effect": True}, {"effect": False}])
@pytest.mark.parametrize("prior", [0.1, 0.49])
def test_the_mode_sums_over_which_cause_fired(build, evidence, prior):
    net, _ = noisy_or(11, prior)
    best, truth = build(net).most_probable(evidence), BruteForce(net, evidence)
    assert best.exact
    assert truth.log_weight(best) == pytest.approx(truth.logs.max()) == best.log_probability


def test_the_mode_of_a_very_wide_noisy_gate_says_that_it_is_local():
    net, _ = noisy_or(40, prior=0.5)
    assert cb.JunctionTree(net).most_probable({"effect": False}).exact
    with pytest.warns(cb.ApproximationWarning):
        best = cb.JunctionTree(net).most_probable({"effect": True})
    assert not best.exact
    assert best.log_probability == pytest.approx(40 * math.log(0.5))


def test_the_iteration_limit():
    with pytest.warns(cb.ConvergenceWarning, match="by sweep 2"):
        posterior = cb.LoopyBP(grid(5, np.random.default_rng(0)), max_iterations=2).infer()
    assert (posterior.converged, len(posterior.residuals)) == (False, 2)
    assert np.isfinite(posterior.values_by_state).all()
    assert "NOT CONVERGED" in str(posterior)


def test_oscillation_is_damped_without_being_asked():
    pairs = itertools.combinations(range(8), 2)
    factors = [cb.Factor(pair, 1 - 0.9 * np.eye(3)) for pair in pairs] + [cb.Factor([0], [1, 1.2, 1.5])]
    model = cb.MarkovNetwork(dict.fromkeys(range(8), range(3)), factors)
    with pytest.warns(cb.ConvergenceWarning):
        cb.LoopyBP(model, damping=0, schedule="flooding").infer()
    assert cb.LoopyBP(model, schedule="flooding").infer().converged


def test_the_sprinkler_says_which_answer_is_exact():
    exact, loopy = cb.JunctionTree(sprinkler()).infer(), cb.LoopyBP(sprinkler()).infer()
    assert (exact["wet"]["yes"], exact.exact) == (pytest.approx(0.6471), True)
    assert (loopy["wet"]["yes"], loopy.exact, loopy.converged) == (pytest.approx(0.5985), False, True)
    assert str(exact).startswith("Exact")
    assert str(loopy).startswith("Approximate")


@pytest.mark.parametrize("options", [{}, {"graph": "bethe"}, {"max_table": 30}])
def test_nodes_with_no_evidence_below_them_disturb_nothing(options):
    for seed in range(40):
        net = random_bayes(np.random.default_rng(seed), size=14)
        posterior = cb.LoopyBP(net, tolerance=1e-10, **options).infer()
        assert posterior.log_evidence == pytest.approx(0, abs=1e-8)
        for root in (name for name in net.variables if not net.parents(name)):
            assert posterior[root].values == pytest.approx(net.table(root))
