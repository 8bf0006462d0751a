"""A Forney-style chain fA(x1) fB(x1, x2) fC(x2, x3): a node for each factor, an edge for each variable."""

import cliquebp as cb

model = cb.MarkovNetwork(
    {"x1": ["a", "b", "c", "d"], "x2": range(4), "x3": range(2)},
    [
        cb.Factor(["x1"], [0.1, 0.2, 0.3, 0.4]),
        # x1 = c, d, a, b gives x2 = 0, 1, 2, 3.
        cb.Factor(["x1", "x2"], [[0, 0, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]]),
        cb.Factor(["x2", "x3"], [[0.1, 0.2], [0.1, 0.1], [0.3, 0.1], [0.05, 0.05]]),
    ],
)
fa, fb, fc, half_edge = ["x1"], ["x1", "x2"], ["x2", "x3"], "x3"

stepper = cb.Stepper(cb.LoopyBP(model, graph="forney"))
for source, target in [(half_edge, fc), (fc, fb), (fb, fa), (fa, fb), (fb, fc), (fc, half_edge)]:
    step = stepper.send(source, target)
    print(f"{step.title:<28}", stepper.message(source, target, normalized=False).values)

# A marginal is the product of the two messages on its edge.
product = stepper.message(fa, fb).values * stepper.message(fb, fa).values
print("x1", product / product.sum(), "=", stepper.marginal("x1").values)
