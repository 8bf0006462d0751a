"""Error and convergence of loopy BP on random 2-SAT as the clauses get denser, per graph and schedule.

Writes density.csv and density.png; a second run resumes from the first. Needs matplotlib.
"""

from functools import partial

import cliquebp as cb

VARIABLES = 40

# Planted formulas stay satisfiable at any density.
models = {
    density: partial(cb.generators.planted_2sat, VARIABLES, round(density * VARIABLES))
    for density in (0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
}
table = cb.experiment(
    models,
    seeds=8,
    graphs=["clique", "bethe"],
    schedules=["sweeps", "flooding", "residual"],
    max_iterations=100,
    output="density.csv",
)
print(
    table.groupby(["model", "graph", "schedule"])[["mean_hellinger", "converged", "iterations"]]
    .mean()
    .to_string()
)
cb.pictures.experiment(table, "clauses per variable").savefig("density.png", dpi=130)
