"""Sum-product on the factor graph of Kschischang, Frey and Loeliger (2001), Example 1, message by message."""

import numpy as np

import cliquebp as cb

x1, x2, x3 = np.indices((2, 2, 2))
model = cb.MarkovNetwork(
    {name: [0, 1] for name in ["x1", "x2", "x3", "x4", "x5"]},
    [
        cb.Factor(["x1"], [0.7, 0.3]),
        cb.Factor(["x2"], [0.4, 0.6]),
        cb.Factor(["x1", "x2", "x3"], np.where(x3 == x1 ^ x2, 0.85, 0.15)),
        cb.Factor(["x3", "x4"], [[3, 1], [1, 2]]),
        cb.Factor(["x3", "x5"], [[2, 1], [1, 4]]),
    ],
)

stepper = cb.Stepper(cb.LoopyBP(model, graph="factor"))
rounds = stepper.when_ready()
for number, steps in enumerate(rounds, 1):
    print(f"Step {number}")
    for step in steps:
        print(f"  {step.title:<28}", stepper.message(step.source, step.target, normalized=False).values)

print(f"Z = {stepper.marginal('x3', normalized=False).values.sum():.3f}")
for name in model.variables:
    print(f"P({name} = 1) = {stepper.marginal(name)[1]:.6f}")
