"""Loopy belief propagation on clique graphs, beside exact junction-tree inference."""

from cliquebp.errors import (
    ApproximationWarning,
    CliqueBPError,
    ConvergenceWarning,
    EvidenceError,
    ImpossibleEvidenceError,
    ModelError,
    OptionError,
    TooLargeError,
)
from cliquebp.formats import from_pgmpy, load, load_evidence, save, to_pgmpy
from cliquebp.model.cnf import SatNet, sat_net
from cliquebp.model.nets import BayesNet, MarkovNetwork, Model
from cliquebp.model.nodes import And, Factor, Node, NoisyMax, NoisyOr, Or
from cliquebp.version import __version__

__all__ = [
    "And",
    "ApproximationWarning",
    "BayesNet",
    "CliqueBPError",
    "ConvergenceWarning",
    "EvidenceError",
    "Factor",
    "ImpossibleEvidenceError",
    "MarkovNetwork",
    "Model",
    "ModelError",
    "Node",
    "NoisyMax",
    "NoisyOr",
    "OptionError",
    "Or",
    "SatNet",
    "TooLargeError",
    "__version__",
    "from_pgmpy",
    "load",
    "load_evidence",
    "sat_net",
    "save",
    "to_pgmpy",
]
