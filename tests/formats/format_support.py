"""The samples, and what the tests of every format do with them."""

from pathlib import Path

import numpy as np

import cliquebp as cb

SAMPLES = Path(__file__).parent / "samples"
FARM_FILES = ["farm.json", "farm.bif", "farm-quoted.bif", "farm.net", "farm.xmlbif", "farm.xdsl"]
CROP = [[[0.9, 0.1], [0.8, 0.2], [0.65, 0.35]], [[0.2, 0.8], [0.4, 0.6], [0.3, 0.7]]]


def farm(crop="Crop"):
    """The net that each ``farm`` sample holds."""
    return cb.BayesNet(
        [
            cb.Node("Soil", ["rich", "poor"], [0.4, 0.6]),
            cb.Node("Sky", ["sun", "cloud", "rain"], [0.5, 0.3, 0.2]),
            cb.Node(crop, ["good", "bad"], CROP, parents=["Soil", "Sky"]),
        ]
    )


def contents(model):
    """All that a model holds, as text, in which 1 and True differ."""
    tables = [(tuple(factor.variables), factor.table.tolist()) for factor in model.tables()]
    return repr((model.variables, model.hidden, list(model.names.states), model.observed, tables))


def joint(model):
    """The product of the model's tables, with an axis per variable."""
    operands = [np.ones(model.names.cards()), list(range(len(model.names)))]
    for factor in model.tables():
        operands += [factor.table, [model.names.position(name) for name in factor.variables]]
    return np.einsum(*operands, operands[1])


def sample(name):
    return (SAMPLES / name).read_text("utf-8")


def written(folder, name, text):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


def edited(folder, name, old, new):
    """A copy of a sample with one change."""
    assert old in sample(name)
    return written(folder, name, sample(name).replace(old, new, 1))
