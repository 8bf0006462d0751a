"""On a hidden Markov model sum-product is the forward-backward algorithm, and max-product is Viterbi's."""

import numpy as np

import cliquebp as cb

# A casino that sometimes swaps its fair die for one that is loaded towards six.
dice = ["fair", "loaded"]
initial = np.array([0.5, 0.5])
transition = np.array([[0.95, 0.05], [0.1, 0.9]])
emission = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])
rolls = [int(face) for face in "3152434126656366626651423514231"]

nodes = [cb.Node(("die", 0), dice, initial)]
nodes += [cb.Node(("die", t), dice, transition, parents=[("die", t - 1)]) for t in range(1, len(rolls))]
nodes += [cb.Node(("roll", t), range(1, 7), emission, parents=[("die", t)]) for t in range(len(rolls))]
engine = cb.LoopyBP(cb.BayesNet(nodes))
evidence = {("roll", t): face for t, face in enumerate(rolls)}

posterior, path = engine.infer(evidence), engine.most_probable(evidence)
print(posterior.summary)
print("roll  P(loaded)  most probable path")
for t, face in enumerate(rolls):
    print(f"{face:4}  {posterior['die', t]['loaded']:9.4f}  {path['die', t]}")
