"""2-SAT with a clause on every pair of four variables: one big clique, or six small ones in loops."""

import cliquebp as cb

net = cb.sat_net([[1, 2], [-1, 3], [1, 4], [2, 3], [-2, 4], [3, -4]])
engine = cb.LoopyBP(net)

print("Junction tree:", cb.JunctionTree(net).graph.clusters)
print("Clique graph: ", engine.graph.clusters)
for edge, separator in zip(engine.graph.edges, engine.graph.separators, strict=True):
    print(f"  the edge {edge} carries {separator}")

step = cb.Stepper(engine).send([1, 2], [1, 3])
print(f"\n{step}\n")

posterior = engine.infer()
for sweep, residual in enumerate(posterior.residuals, 1):
    print(f"Sweep {sweep}: residual {residual:.1e}")
print(f"\n{posterior}\n")

print(cb.compare(net))
