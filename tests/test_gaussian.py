"""Gaussian nets and fields against dense linear algebra."""

import pickle
import warnings
from itertools import accumulate

import numpy as np
import pytest
from gaussian_reference import draw, posterior, prior, random_nodes, rational_posterior
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve

import cliquebp as cb
from cliquebp import GaussianNode as Normal


def query(seed, **options):
    rng = np.random.default_rng(seed)
    nodes = random_nodes(rng, **options)
    mean, covariance, where = prior(nodes)
    values = np.where(rng.random(len(mean)) < 0.35, draw(rng, mean, covariance), np.nan)
    evidence = {name: values[own] for name, own in where.items()}
    return cb.GaussianNet(nodes[::-1]), evidence, where, *posterior(mean, covariance, values)


def mesh(side, coupling=0.24):
    line = sparse.eye_array(side, k=1) + sparse.eye_array(side, k=-1)
    return sparse.eye_array(side**2) - coupling * sparse.kronsum(line, line)


@pytest.mark.parametrize("singular", [0, 0.6])
def test_the_junction_tree_is_exact(singular):
    for seed in range(80):
        net, evidence, where, mean, covariance, log_evidence = query(seed, singular=singular)
        post = cb.JunctionTree(net).infer(evidence)
        assert post.exact
        for name, own in where.items():
            assert_allclose(post[name].mean(), mean[own], atol=1e-7)
            assert_allclose(post[name].covariance(), covariance[np.ix_(own, own)], atol=1e-7)
        assert_allclose(post.joint(list(where)).covariance(), covariance, atol=1e-7)
        assert log_evidence is None or post.log_evidence == pytest.approx(log_evidence, abs=1e-7)


@pytest.mark.filterwarnings("ignore::cliquebp.ConvergenceWarning")
@pytest.mark.parametrize(
    ("singular", "options"),
    [(0, {}), (0.3, {}), (0, {"graph": "bethe"}), (0, {"schedule": "random"}), (0, {"schedule": "flooding"})],
)
def test_converged_means_are_exact(singular, options):
    loopy = 0
    for seed in range(40):
        net, evidence, where, mean, *_ = query(seed, singular=singular, count=9, scale=0.4)
        post = cb.LoopyBP(net, tolerance=1e-6 if singular else 1e-10, **options).infer(evidence)
        assert post.converged or singular
        loopy += post.converged and not post.exact
        if post.converged:
            assert_allclose(np.hstack([post[v].mean() for v in where]), mean, atol=1e-4 if singular else 1e-8)
            assert post.exact or "approximate variances" in post.summary
    assert loopy >= 10


def test_numbers_stay_numbers():
    net = cb.GaussianNet([Normal("x", 0, 4), Normal("y", 1, 0.5, {"x": 2.0})])
    for engine in cb.JunctionTree, cb.LoopyBP:
        post = pickle.loads(pickle.dumps(engine(net).infer({"y": 3.0})))
        assert (post["x"].mean(), post["x"].variance()) == pytest.approx((16 / 16.5, 2 / 16.5))
        assert post.exact and post["x"].covariance().shape == (1, 1) and post["y"].variance() == 0
    assert list(engine(net).infer({"y": None}, targets=["y"]).to_frame().iloc[0]) == ["y", 0, 1, 16.5]


def test_scales_far_apart():
    nodes = [Normal("x", 1e9, 1e14), Normal("y", 0, 1e-14, {"x": 1}), Normal("z", 0, 1, {"y": 1})]
    post = cb.JunctionTree(cb.GaussianNet(nodes)).infer({"z": 1e9 + 1})
    assert (post["x"].mean() - 1e9, post["x"].variance()) == pytest.approx((1, 1), rel=1e-6)


def test_a_long_chain_of_exact_links_that_shrink():
    move = np.array([[0.75, 0.25], [0.25, 0.75]])
    nodes = [Normal(0, [1, 3]), *(Normal(t + 1, 0, 0, {t: move}) for t in range(200))]
    post = cb.JunctionTree(cb.GaussianNet([*nodes, Normal("y", 0, 0.5, {200: [1, 0]})])).infer({"y": 4})
    assert_allclose(post[0].mean(), [2, 4])
    assert_allclose(post[0].variance(), 0.75)


@pytest.mark.parametrize("noise", [0, 2.0**-100])
@pytest.mark.parametrize("move", [[[1.25, 0.5], [0.25, 1.5]], [[1, 1], [1, 0]], [[0.75, 0.25], [0.25, 0.75]]])
@pytest.mark.parametrize("last", [[np.nan, np.nan, 4], [1, 2, np.nan]])
def test_a_long_path_of_exact_links_keeps_its_digits(move, noise, last):
    links = [Normal(t + 1, [0.5, 0.25], noise, {t: move}) for t in range(50)]
    net = cb.GaussianNet([Normal(0, [1, 3]), *links, Normal("y", 0, 0.5, {50: [1, 0]})])
    post = pickle.loads(pickle.dumps(cb.JunctionTree(net).infer({50: last[:2], "y": last[2]})))
    means, variances = rational_posterior(net.nodes(), np.r_[np.full(100, np.nan), last])
    assert_allclose(post.means, means, rtol=1e-8)
    for found in post.variances, post.joint(net.variables).variance():
        assert_allclose(found, variances, rtol=1e-8, atol=1e-70)


def test_a_variance_below_the_range_of_floats_comes_back():
    links = [Normal(t + 1, 0, 0, {t: 2.0**20}) for t in range(40)]
    net = cb.GaussianNet([Normal(0), *links, Normal("y", 0, 0.5, {40: 1})])
    post = cb.JunctionTree(net).infer({"y": 3})
    assert (post[40].mean(), post[40].variance()) == pytest.approx((3, 0.5))
    assert post.log_evidence == pytest.approx(-800 * np.log(2) - np.log(2 * np.pi) / 2)
    with pytest.raises(cb.TooLargeError, match="digits"):
        cb.JunctionTree(net, max_work=1e5).infer({"y": 3})


def test_a_small_difference_of_large_terms():
    nodes = [Normal("x"), Normal("y", 0, 1e-14, {"x": 1}), Normal("z", 0, 0, {"x": -1e7, "y": 1e7})]
    assert cb.JunctionTree(cb.GaussianNet(nodes)).infer()["z"].variance() == pytest.approx(1, rel=1e-9)


def test_evidence_against_an_exact_link_is_impossible():
    engine = cb.JunctionTree(cb.GaussianNet([Normal("x"), Normal("y", 0.2, 0, {"x": 1})]))
    assert engine.infer({"x": 0.1, "y": 0.3})["y"].mean() == 0.3
    with pytest.raises(cb.ImpossibleEvidenceError):
        engine.infer({"x": 0.1, "y": 0.31})


@pytest.mark.parametrize("graph", ["clique", "bethe"])
def test_loops_do_not_hide_evidence_against_exact_links(graph):
    """e = d, f = b + c, g = b − c, and the two components of v are equal."""
    diamond = [Normal("a"), *(Normal(x, parents={"a": 1}) for x in "bc"), Normal("d", 0, 1, {"b": 1, "c": 1})]
    links = [Normal("e", 0, 0, {"d": 1}), Normal("v", 0, np.ones((2, 2)), {"a": [1, 1]})]
    links += [Normal("f", 0, 0, {"b": 1, "c": 1}), Normal("g", 0, 0, {"b": 1, "c": -1})]
    engine = cb.LoopyBP(cb.GaussianNet(links + diamond), graph, max_iterations=5)
    assert engine.graph.loops
    for possible, change in [
        ({"d": 1, "e": 1}, {"e": 2}),
        ({"f": 0.3, "g": -0.1, "b": 0.1}, {"b": 0.1001}),
        ({"v": [3, 3]}, {"v": [3, 4]}),
    ]:
        with warnings.catch_warnings(action="ignore", category=cb.ConvergenceWarning):
            post = engine.infer(possible)
        assert all(np.all(post[name].mean() == value) for name, value in possible.items())
        with pytest.raises(cb.ImpossibleEvidenceError):
            engine.infer(possible | change)


@pytest.mark.parametrize("seed", range(5))
def test_fields(seed):
    rng = np.random.default_rng(seed)
    links = sparse.random_array((30, 30), density=0.05, rng=rng).toarray() * rng.choice([-1, 1], (30, 30))
    precision = links + links.T + np.diag(0.3 + np.abs(links + links.T).sum(axis=0))
    potential, values = rng.normal(size=30), np.where(rng.random(30) < 0.05 * seed, 1.5, np.nan)
    prior_covariance = np.linalg.inv(precision)
    mean, covariance, log_evidence = posterior(prior_covariance @ potential, prior_covariance, values)
    log_z = (
        potential @ prior_covariance @ potential + np.linalg.slogdet(2 * np.pi * prior_covariance)[1]
    ) / 2
    both = cb.compare(cb.GaussianField(precision, potential), dict(enumerate(values)), tolerance=1e-10)
    assert_allclose(both.exact.variances, covariance.diagonal(), atol=1e-10)
    assert_allclose(both.exact.joint(range(30)).covariance(), covariance, atol=1e-10)
    for post, slack in (both.exact, 1e-9), (both.loopy, 0.1):
        assert_allclose(post.means, mean, atol=1e-8)
        assert post.log_evidence == pytest.approx(log_z + log_evidence, abs=slack)
    assert both.errors["max_absolute"] < 1e-8 and "Hellinger" in repr(both)


def test_meshes_and_other_large_fields():
    star = sparse.coo_array((np.full(2499, 0.01), (np.zeros(2499, int), np.arange(1, 2500))), (2500, 2500))
    apart = sparse.block_diag([mesh(40), sparse.eye_array(500), mesh(20)])
    for precision in mesh(50), apart, star + star.T + sparse.eye_array(2500):
        post = cb.JunctionTree(cb.GaussianField(precision, potential := np.sin(np.arange(2500)))).infer()
        assert_allclose(post.means, spsolve(precision.tocsc(), potential), atol=1e-10)
        assert post[777].variance() == pytest.approx(spsolve(precision.tocsc(), np.eye(1, 2500, 777)[0])[777])
    with pytest.raises(cb.TooLargeError, match="LoopyBP"):
        cb.JunctionTree(cb.GaussianField(mesh(20), np.ones(400)), max_work=1000).infer()


def test_variances_on_one_loop_are_those_of_an_endless_chain():
    ring = np.eye(4) + 0.4 * (np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0))
    post = cb.LoopyBP(cb.GaussianField(ring, np.ones(4)), tolerance=1e-12).infer()
    assert_allclose(post.variances, (1 - 4 * 0.4**2) ** -0.5)


def test_stepping():
    net = cb.GaussianNet([Normal("x", 1, 4), Normal("y", 0, 1, {"x": 1}), Normal("z", 0, 2, {"y": 1})])
    for subject in net, cb.JunctionTree(net):
        stepper = cb.Stepper(subject, {"z": 3})
        step = stepper.send(["x", "y"], ["y", "z"])
        assert_allclose([*step.divided.precision[0], *step.divided.potential], 0.2)
        assert not stepper.send(["x", "y"], ["y", "z"]).divided.precision.any()
        stepper.sweep()
        assert stepper.separator(0, 1).precision.item() == pytest.approx(0.7)


def test_divergence_gives_no_numbers():
    field = cb.GaussianField(np.full((5, 5), 0.7) + 0.3 * np.eye(5), np.arange(5))
    with pytest.warns(cb.ConvergenceWarning, match="diverged"):
        both = cb.compare(field)
    assert both.loopy.diverged and not both.loopy.converged and not both.errors and "DIVERGED" in repr(both)
    with pytest.raises(cb.DivergenceError):
        both.loopy[0]
    with pytest.warns(cb.ConvergenceWarning):
        post = cb.LoopyBP(cb.GaussianField(mesh(5), np.ones(25)), max_iterations=2).infer()
    assert "NOT CONVERGED" in post.summary


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Normal("y", 0, -1), "'y'.*positive semi-definite"),
        (Normal("y", 0, [[1, 2], [2, 1]]), "'y'.*positive semi-definite"),
        (Normal("y", 0, [[1, 0.5], [0.2, 1]]), "'y'.*symmetric"),
        (Normal("y", [0, 0], np.eye(3)), "'y'.*shape"),
        (Normal("y", [0, 0, 0], 1, {"x": 1}), "'y': the weight of 'x'"),
        (Normal("y", np.nan), "'y'.*finite"),
        (Normal("y", "a"), "'y'.*number"),
        (Normal("y", parents=["x"]), "'y'.*mapping"),
        (Normal("y", parents={"z": 1}), "'y'.*unknown variable 'z'"),
        (Normal("y", parents={"y": 1}), "cycle"),
        (Normal("x"), "'x' twice"),
    ],
)
def test_bad_nodes(node, message):
    with pytest.raises(cb.ModelError, match=message):
        cb.GaussianNet([Normal("x", [0, 0]), node])


def test_bad_fields_evidence_and_options():
    for precision, message in (
        ([[1, 2], [2, 1]], "definite"),
        ([[1, 0], [1, 1]], "symmetric"),
        ([[1]], "shape"),
    ):
        with pytest.raises(cb.ModelError, match=message):
            cb.JunctionTree(cb.GaussianField(precision, [0, 0])).infer()
    net = cb.GaussianNet([Normal("x", [0, 0])])
    for evidence in {"x": 1}, {"x": [1, np.inf]}, {"x": ["a", "b"]}, {"y": 1}:
        with pytest.raises(cb.EvidenceError, match=repr(*evidence)):
            cb.JunctionTree(net).infer(evidence)
    with pytest.raises(cb.OptionError, match="max_table"):
        cb.LoopyBP(net, max_table=10)
    with pytest.raises(cb.ModelError, match="JunctionTree"):
        cb.AnytimeBP(net)


def test_pgmpy():
    from pgmpy.models import LinearGaussianBayesianNetwork

    model = LinearGaussianBayesianNetwork.get_random(n_nodes=6, edge_prob=0.5, seed=1)
    mean, covariance = model.to_joint_gaussian()
    import networkx

    joint = cb.JunctionTree(model).infer().joint(list(networkx.topological_sort(model)))
    assert_allclose(joint.mean(), mean, atol=1e-6)
    assert_allclose(joint.covariance(), covariance, atol=1e-6)


def test_to_pgmpy():
    theirs = cb.to_pgmpy(cb.GaussianNet([Normal("y", 1, 4, {"x": 3}), Normal("x", 2, 9)]))
    assert theirs.check_model()
    mean, covariance = theirs.to_joint_gaussian()
    assert_allclose(mean, [2, 7])
    assert_allclose(covariance, [[9, 27], [27, 85]])
    with pytest.raises(cb.ModelError, match="'v' is a vector"):
        cb.to_pgmpy(cb.GaussianNet([Normal("v", [0, 0])]))


@pytest.mark.parametrize("steps", [20, 150])
def test_rounding_in_readings_is_no_contradiction(steps):
    """Each link shrinks a difference, so the last reading says next to nothing about the first."""
    values = list(accumulate(range(steps), lambda x, _: 0.7 + 0.1 * x, initial=0.3))
    first, step = Normal("x"), Normal("x", 0.7, 0, {cb.previous("x"): 0.1})
    chain = cb.DynamicNet([first], [step])
    engine = cb.JunctionTree(chain.unroll(steps + 1))
    assert_allclose(engine.infer({("x", 0): 0.3, ("x", steps): values[-1]}).means, values)
    assert_allclose(chain.smooth({"x": [0.3, *[None] * (steps - 1), values[-1]]}).mean("x")[:, 0], values)
    with pytest.raises(cb.ImpossibleEvidenceError):
        engine.infer({("x", 0): 0.3, ("x", steps): values[-1] + 1e-6})
