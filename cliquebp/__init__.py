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
    "TooLargeError",
    "__version__",
]
