"""The tree of the FactorGraph.jl manual: the forward pass to the root x1, then the backward pass."""

import numpy as np

import cliquebp as cb

f2 = np.array([[0.2, 0.1, 0.5], [0.5, 0.1, 0.2], [0.3, 0.7, 0.1], [0, 0.1, 0.1]])
model = cb.MarkovNetwork(
    {"x1": range(4), "x2": range(3), "x3": range(1), "x4": range(2)},
    [
        cb.Factor(["x1"], [0.2, 0.3, 0.4, 0.1]),
        cb.Factor(["x1", "x2", "x3"], f2[:, :, None]),
        cb.Factor(["x4", "x2"], [[0.2, 0.5, 0.5], [0.8, 0.5, 0.5]]),
        cb.Factor(["x4"], [0.4, 0.6]),
    ],
)

stepper = cb.Stepper(cb.LoopyBP(model, graph="factor"))
for direction in (stepper.forward, stepper.backward):
    for number, steps in enumerate(direction("x1"), 1):
        print(f"{direction.__name__}, round {number}")
        for step in steps:
            print(f"  {step.title:<28}", stepper.message(step.source, step.target, normalized=False).values)

for name in model.variables:
    print(name, stepper.marginal(name).values.round(7))
