"""ln(solutions)/n from loopy BP on random 2-SAT, beside the limit that the cavity equation gives.

With d·n/2 clauses and d < 2 the two agree as n grows. The exit status is 1 if a run does not converge or
misses by more than 0.002.
"""

import argparse
import math
import sys

import cliquebp as cb

# By population dynamics, each to within 0.0002.
CAVITY = {0.5: 0.6204, 1.2: 0.5147, 1.6: 0.4507}
TOLERANCE = 0.002


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variables", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    count, passed = options.variables, True
    print("  d  cavity  loopy BP  difference  sweeps")
    for degree, expected in CAVITY.items():
        net = cb.generators.random_ksat(count, round(degree * count / 2), seed=options.seed)
        posterior = cb.LoopyBP(net).infer()
        found = math.log(2) + posterior.log_evidence / count
        print(f"{degree}  {expected}  {found:8.5f}  {found - expected:+10.5f}  {posterior.iterations:6}")
        passed &= posterior.converged and abs(found - expected) <= TOLERANCE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
