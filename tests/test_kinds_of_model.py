"""A function that is given a kind of model that it does not take says what it wants."""

import pandas
import pytest

import cliquebp as cb
from cliquebp.pgmpy import VariableElimination, predict

COIN, NORMAL = cb.Node("a", [0, 1], [0.5, 0.5]), cb.GaussianNode("x")
MODELS = {
    "net": cb.GaussianNet([NORMAL]),
    "field": cb.GaussianField([[1]], [0]),
    "hybrid": cb.HybridNet([COIN, cb.Switch("a", {0: NORMAL, 1: NORMAL})]),
    "dynamic": cb.DynamicNet([COIN], [COIN]),
    "markov": cb.generators.grid(2),
}
CASES = pandas.DataFrame({"a": [0]})
DISCRETE = "takes a discrete model|takes a net without time"


@pytest.mark.parametrize(
    ("function", "taken", "message"),
    [
        (cb.to_pgmpy, {"net", "markov"}, "to_pgmpy takes"),
        (cb.solve_sat, set(), "not a formula"),
        (lambda model: cb.fit(model, CASES), set(), f"{DISCRETE}|tables of a Bayes net"),
        (lambda model: cb.DynamicNet(model, model), set(), "list of nodes"),
        *((kind, set(), "list of nodes") for kind in (cb.BayesNet, cb.GaussianNet, cb.HybridNet)),
        (cb.pictures.cluster_graph, set(), "expected a cluster graph"),
        (cb.pictures.residuals, set(), "expected a result"),
        (cb.pictures.experiment, set(), "expected the table"),
        (lambda model: predict(model, CASES), {"markov"}, DISCRETE),
        *((f, {"markov"}, DISCRETE) for f in (cb.AnytimeBP, cb.describe, cb.to_dot, cb.sample_evidence)),
        *((f, {"markov"}, DISCRETE) for f in (VariableElimination, cb.pictures.network, cb.pictures.graphs)),
        *((f, {"net", "field", "markov"}, DISCRETE) for f in (cb.LoopyBP, cb.Stepper, cb.compare)),
    ],
)
def test_other_kinds_are_refused(function, taken, message):
    for kind in MODELS.keys() - taken:
        with pytest.raises(cb.CliqueBPError, match=message):
            function(MODELS[kind])


@pytest.mark.parametrize("kind", ["net", "field", "hybrid"])
@pytest.mark.parametrize("question", ["most_probable", "marginals"])
def test_questions_for_discrete_models_say_so(kind, question):
    with pytest.raises(AttributeError, match=f"'{question}': that is for discrete models"):
        getattr(cb.JunctionTree(MODELS[kind]), question)
