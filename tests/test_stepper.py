"""Stepping by hand, and the options of a run: schedules, callbacks and warm starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import BruteForce, assert_table, grid, random_bayes, random_markov, random_query, sprinkler

import cliquebp as cb
from cliquebp.lab.stepping.trace import trace

GRAPHS = ["clique", "bethe", "factor", "forney"]


def chain(length, table=((2, 1), (1, 3))):
    factors = [cb.Factor([f"x{i}", f"x{i + 1}"], table) for i in range(length - 1)]
    return cb.MarkovNetwork({f"x{i}": [0, 1] for i in range(length)}, factors)


def spread(table, truth):
    shape = [
        n if name in table.variables else 1 for name, n in zip(truth.names, truth.logs.shape, strict=True)
    ]
    return table.logs.transpose(np.argsort([truth.names.index(v) for v in table.variables])).reshape(shape)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("damping", [None, 0.4])
def test_each_step_is_the_update_and_keeps_the_model(graph, damping):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        model = random_markov(rng, size=5)
        likelihoods = random_query(rng, model)[1]
        stepper = cb.Stepper(cb.LoopyBP(model, graph, damping=damping), None, likelihoods)
        truth = BruteForce(model, None, likelihoods)
        edges = list(zip(stepper.graph.edges, stepper.graph.separators, strict=True))
        for e in rng.integers(len(edges), size=12) if edges else []:
            (a, b), raw = rng.permutation(edges[e][0]), {"over": edges[e][1][0], "normalized": False}
            source, target = (stepper.belief(c, normalized=False) for c in (a, b))
            before = stepper.separator(a, b, **raw)
            step = stepper.send(a, b, over=raw["over"])
            if damping is None:
                axes = [source.variables.index(v) for v in before.variables]
                sigma = np.einsum(source.values, range(len(source.variables)), axes)
                assert_allclose(step.marginalized.values, sigma)
            assert_allclose(step.divided.values, step.marginalized.values / before.values)
            product = spread(target, truth) + spread(step.divided, truth)
            assert_allclose(spread(step.multiplied, truth), product, atol=1e-9)
            both = stepper.message(a, b, **raw).values * stepper.message(b, a, **raw).values
            assert_allclose(step.reset.values, both)
        beliefs = [stepper.belief(c, normalized=False) for c in range(len(stepper.graph.clusters))]
        separators = [stepper.separator(*pair, over=on[0], normalized=False) for pair, on in edges]
        ratio = sum(spread(t, truth) for t in beliefs) - sum(spread(t, truth) for t in separators)
        assert_allclose(ratio, truth.logs, atol=1e-8)


@pytest.mark.parametrize("way", ["sweep", "when_ready", "passes"])
def test_trees_are_exact_at_any_magnitude(way):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        model = random_markov(rng, zeros=0.1, decades=250 * (seed % 2))
        query = random_query(rng, model)
        truth = BruteForce(model, *query)
        if not truth.possible:
            with pytest.raises(cb.ImpossibleEvidenceError):
                cb.Stepper(cb.JunctionTree(model), *query).when_ready()
            continue
        stepper = cb.Stepper(cb.JunctionTree(model), *query)
        if way == "passes":
            stepper.forward(rng.integers(len(stepper.graph.clusters)) if stepper.graph.clusters else None)
            assert stepper.exact == (not stepper.graph.edges)
            stepper.backward()
        else:
            getattr(stepper, way)()
        assert stepper.exact and stepper.passed == 2 * len(stepper.graph.edges)
        for name in model.variables:
            assert_table(stepper.marginal(name).values, truth.log_joint([name]))


def test_the_forward_pass_gives_the_root_its_marginal_and_the_evidence():
    model = chain(5)
    truth = BruteForce(model, {"x0": 1})
    for root in model.variables:
        stepper = cb.Stepper(cb.LoopyBP(model, "factor"), {"x0": 1})
        stepper.forward(root)
        assert_allclose(stepper.marginal(root, normalized=False).logs, truth.log_joint([root]) + truth.log_z)


def test_max_product_gives_max_marginals():
    model = chain(4)
    stepper = cb.Stepper(model, maximize=True)
    stepper.sweep()
    assert_allclose(stepper.marginal("x1", normalized=False).logs, BruteForce(model).logs.max(axis=(0, 2, 3)))


def test_messages_out_of_order_are_not_exact():
    stepper = cb.Stepper(chain(4))
    assert stepper.ready == [(0, 1), (2, 1)]
    stepper.run([(1, 0), (1, 2), (0, 1), (2, 1)])
    assert not stepper.exact
    stepper.run(stepper.ready)
    assert stepper.exact and not stepper.ready


@pytest.mark.parametrize("options", [{}, {"damping": 0.3}, {"schedule": "random", "seed": 3}])
def test_sweeps_follow_the_engine(options):
    engine = cb.LoopyBP(grid(3, np.random.default_rng(0)), tolerance=1e-12, **options)
    stepper, posterior = cb.Stepper(engine), engine.infer()
    residuals = [max(step.residual for step in stepper.sweep()) for _ in posterior.residuals]
    assert_allclose(residuals, posterior.residuals, atol=1e-12)
    assert_allclose(stepper.marginal((1, 1)).values, posterior[1, 1].values)
    assert not stepper.exact


def test_own_evidence_and_helper_variables():
    net = cb.sat_net([[1], [-1, 2, 3], range(3, 14)])
    stepper, truth = cb.Stepper(net, {2: False}), BruteForce(net, {2: False})
    assert "helper" in "".join(map(repr, stepper.sweep()))
    for name in net.variables:
        assert_table(stepper.marginal(name).values, truth.log_joint([name]))
    with pytest.raises(cb.ImpossibleEvidenceError):
        cb.Stepper(net, {1: False})


def test_impossible_evidence_on_an_isolated_variable():
    model = cb.MarkovNetwork({"a": [0, 1], "b": [0, 1]}, [cb.Factor(["a"], [1, 0])])
    with pytest.raises(cb.ImpossibleEvidenceError):
        cb.Stepper(model, {"a": 1})


def test_weights_beyond_floats_print_and_normalize():
    stepper = cb.Stepper(chain(5, np.full((2, 2), 1e-200)))
    stepper.sweep()
    table = stepper.marginal("x0", normalized=False)
    assert_allclose(table.logs, np.log(16) - 800 * np.log(10))
    assert "1.6" in repr(table) and "times 1e-799" in repr(table)
    assert table.normalized()[1] == pytest.approx(0.5)
    with pytest.raises(cb.TooLargeError, match="normalize"):
        table[0]


def test_a_scale_that_overflows_on_loops_leaves_beliefs_right():
    pairs = [(a, b) for a in range(5) for b in range(a)]
    model = cb.MarkovNetwork(dict.fromkeys(range(5), (0, 1)), [cb.Factor(p, [[9, 8], [8, 8]]) for p in pairs])
    stepper = cb.Stepper(model)
    for _ in range(500):
        steps = stepper.sweep()
    assert_allclose(stepper.marginal(0).values, cb.LoopyBP(model, tolerance=1e-13).infer()[0].values)
    assert "nan" not in repr(steps) and "(normalized)" in repr(steps)


def test_mistakes_are_refused_and_change_nothing():
    stepper = cb.Stepper(sprinkler())
    twins = cb.MarkovNetwork({"a": [0, 1], "b": [0, 1]}, [cb.Factor(["a", "b"], np.ones((2, 2)))] * 2)
    forney = cb.Stepper(cb.LoopyBP(twins, "forney"))
    mistakes = {
        "no cluster 3": lambda: stepper.belief(3),
        "no cluster -1": lambda: stepper.belief(-1),
        "unknown variable": lambda: stepper.belief(["fog"]),
        "no cluster has just": lambda: stepper.belief("wet"),
        "no edge": lambda: stepper.run([(0, 1), (0, 0)]),
        "list of": lambda: stepper.run([0, 1]),
        "carries 'wet'": lambda: stepper.send(0, 1, over="wet"),
        "has loops": stepper.forward,
        "use sweep": stepper.when_ready,
        "no state": lambda: stepper.belief(0)["no", "maybe"],
        "give a number": lambda: forney.belief(["a", "b"]),
        "over=": lambda: forney.send(0, 1),
        "flooding": cb.Stepper(cb.LoopyBP(twins, schedule="flooding")).sweep,
        "no one graph": lambda: cb.Stepper(cb.AnytimeBP(twins)),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(cb.CliqueBPError, match=message):
            mistake()
    assert stepper.passed == 0


def test_trace():
    lines = list(trace(sprinkler(), sweeps=50))
    assert "Marginals (approximate, converged)" in lines and lines[-1].split() == ["0.4015", "0.5985"]
    assert "Marginals (approximate, NOT CONVERGED)" in trace(sprinkler(), {"wet": "yes"})
    lines = list(trace(chain(3), graph="factor", sweeps=9))
    assert "Marginals (exact)" in lines
    for name in ("marginalized", "divided", "multiplied", "reset"):
        assert sum(name in line for line in lines) == 8
    odd = cb.MarkovNetwork({"a\x1b[2J": ["x\n", "y"]}, [])
    assert all(line.isprintable() for line in trace(odd))
    assert "Marginals (exact)" in trace(cb.sat_net([[1], [-2]]))
    with pytest.raises(cb.TooLargeError, match="Stepper"):
        trace(chain(2000))
    with pytest.raises(cb.OptionError):
        trace(chain(3), sweeps=0)


def test_schedules_agree():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        model = grid(4, rng, 0.4) if seed % 2 else random_bayes(rng)
        likelihoods, engine = random_query(rng, model)[1], cb.LoopyBP(model, tolerance=1e-10)
        expected, edges = engine.infer(None, likelihoods).values_by_state, engine.graph.edges
        for schedule in ["random", "flooding", "residual", edges + [(b, a) for a, b in edges]]:
            posterior = cb.LoopyBP(model, schedule=schedule, tolerance=1e-10).infer(None, likelihoods)
            assert posterior.converged
            assert_allclose(posterior.values_by_state, expected, atol=1e-7)


def test_a_callback_records_and_stops():
    engine, seen = cb.LoopyBP(grid(4, np.random.default_rng(0))), []
    posterior = engine.infer(callback=seen.append)
    assert [result.iterations for result in seen] == list(range(1, posterior.iterations + 1))
    assert abs(seen[0].values_by_state - seen[-1].values_by_state).max() > 1e-4
    stopped = engine.infer(callback=lambda result: result.iterations == 2)
    assert stopped.iterations == 2 and not stopped.converged


def test_a_warm_start_takes_fewer_sweeps_to_the_same_answer():
    engine = cb.LoopyBP(grid(6, np.random.default_rng(0), 0.6))
    earlier, soft = engine.infer({(0, 0): 1}), {(5, 5): [1, 1.01]}
    cold, warm = engine.infer({(0, 0): 1}, soft), engine.infer({(0, 0): 1}, soft, start=earlier)
    assert warm.iterations < cold.iterations
    assert_allclose(warm.values_by_state, cold.values_by_state, atol=1e-5)
    flipped = engine.infer({(0, 0): -1}, start=earlier)
    assert_allclose(flipped.values_by_state, engine.infer({(0, 0): -1}).values_by_state, atol=1e-5)
