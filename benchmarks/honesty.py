"""Whether AnytimeBP's error estimate and bounds hold, on models that it cannot solve exactly in its budget.

    python benchmarks/honesty.py [--uai FOLDER] [--seeds 2 3 4] [--work 3e7 3e8]

The truth comes from closed forms, from a longer exact run, or from the folder's .MAR and .PR files.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import hellinger, print_header, print_row
from known import Case, closed_forms, generated, published

import cliquebp as cb


def measure(case: Case, work: float) -> dict[str, Any] | None:
    if (found := cb.AnytimeBP(case.model, work=work).infer(case.evidence)).exact:
        return None
    (low, high), slack = found.log_evidence_bounds, 1e-5 * (1 + abs(case.log_z))  # The files have six digits.
    return {
        "family": case.family,
        "work": work,
        "error": hellinger(case.model, case.evidence, case.marginals, found.values_by_state),
        "estimate": found.error_estimate,
        "off": abs(found.log_evidence - case.log_z),
        "gap": high - low,
        "holds": low - slack <= case.log_z <= high + slack,
        "method": found.method,
    }


def report(table: pd.DataFrame) -> None:
    columns = "error ≤ 3 × estimate", "estimate / error", "over 0.05, said under 0.001", "bounds hold"
    print_header("models", "runs", "mean error", *columns, "ln Z error", "gap")
    groups = [*table.groupby("family"), *((f"work {x:.0e}", rows) for x, rows in table.groupby("work"))]
    for name, rows in [*groups, ("all", table)]:
        covered, misled = rows.error <= 3 * rows.estimate, (rows.error > 0.05) & (rows.estimate < 0.001)
        ratio = (rows.estimate / rows.error).median()
        figures = (
            f"{covered.mean():.0%}",
            ratio,
            misled.sum(),
            rows.holds.sum(),
            rows.off.median(),
            rows.gap.median(),
        )
        print_row(name, len(rows), rows.error.mean(), *figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--uai", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3, 4])
    parser.add_argument("--work", type=float, nargs="+", default=[3e7, 1e8, 3e8, 1e9])
    options = parser.parse_args()
    warnings.simplefilter("ignore", cb.ConvergenceWarning)
    cases = [*published(options.uai)] if options.uai else []
    for rng in map(np.random.default_rng, options.seeds):
        cases += [*closed_forms(rng), *generated(rng)]
    runs = [[*filter(None, (measure(case, work) for work in options.work))] for case in cases]
    report(pd.DataFrame(row for rows in runs for row in rows))
    print(f"\nThe runs are on {sum(map(bool, runs))} models.")
