"""The one answer that the approximate stages add up to, and how far off it is likely to be."""

import math
from dataclasses import replace

import numpy as np

from cliquebp._support.arrays import Floats
from cliquebp.inference.anytime.annealing import Annealed
from cliquebp.inference.anytime.averages import Estimate
from cliquebp.inference.anytime.constraints import ChainStage, DrawingStage
from cliquebp.inference.anytime.stages import JoinGraphStage
from cliquebp.inference.solution import Solution
from cliquebp.inference.weights import Mean, surest
from cliquebp.kernel.arithmetic import wide

# The error that is reported is so many times the expected one, so that it is seldom too low.
_CAUTION = 1.4
_LEAST_WEIGHT = 0.05
_APART = 0.08  # The standard error of populations that have each settled in one mode.
_UNCHECKED = 0.003  # The least error to expect where no annealing has looked for other modes.


def _weigh(error: float, noise: float, gap: float, doubt: float = 0.5) -> tuple[float, float]:
    """The weight that a sampler deserves beside an answer, and the error to expect of their mixture.

    Each is weighted by the inverse of its squared error. A ``gap`` between them that the sampler's ``noise``
    does not explain is charged to the answer, and in any case a share ``doubt`` of its own squared ``error``.
    """
    bias = math.sqrt(max(gap**2 - noise**2, doubt * min(error, gap + noise) ** 2, 1e-24))
    weight = min(bias**2 / (bias**2 + noise**2), 0.999)  # Samples prove no zero, so propagation keeps a part.
    return weight, math.hypot(weight * noise, (1 - weight) * max(bias, min(error, gap)))


def mixed(
    joining: JoinGraphStage,
    chains: Estimate | None,
    annealed: Annealed | None,
    drawing: DrawingStage,
    solutions: ChainStage,
    bounds: tuple[float, float],
) -> tuple[Solution, float]:
    """Propagation corrected by the chains, both by annealing, and all by the chains on a formula's solutions;
    and how much more annealing matters."""
    found, error, weight = replace(joining.latest, run=None), joining.error, 0.0
    if found.exact:
        return found, weight
    (low, high), sources = bounds, dict[str, float]()
    if (excess := max(found.log_z - high, low - found.log_z) / joining.size) > 0:
        error = max(error, min(math.sqrt(excess) / 4, 0.4))  # These beliefs give an impossible ln Z.

    def blend(marginals: Floats, weight: float, source: str, has_converged: bool) -> None:
        if weight >= _LEAST_WEIGHT:
            mixture = weight * marginals + (1 - weight) * found.marginals
            found.marginals = wide.with_zeros_of(found.marginals, mixture)
            found.converged = has_converged if weight > 0.5 else found.converged
            sources.update({name: (1 - weight) * share for name, share in sources.items()} | {source: weight})

    def blend_chains(chains: Estimate, source: str) -> tuple[float, float]:
        marginals = np.append(chains.marginals, found.marginals[len(chains.marginals) :])
        stuck = chains.between / max(chains.within, 1e-12)
        noise = chains.between * min(max(stuck, 1), 5)
        share, expected = _weigh(error, noise, joining.distance(marginals, found.marginals))
        blend(marginals, share, f"{chains.samples:,} {source}", stuck <= 1.5)
        return share, expected

    if chains:
        share, error = blend_chains(chains, "sampled branches")
        joining.trust = 1 - share
    if annealed:
        gap = joining.distance(annealed.marginals, found.marginals)
        noise = max(annealed.error, gap * min(annealed.log_z.error / 2, 1))
        weight, error = _weigh(error, noise, gap, doubt=0.04)
        is_settled = annealed.log_z.error < 1
        blend(annealed.marginals, weight, f"{annealed.particles:,} annealed particles", is_settled)
    if drawn := drawing.drawn:
        marginals = np.append(drawn.marginals, found.marginals[len(drawn.marginals) :])
        gap = joining.distance(marginals, found.marginals)
        drawing.trust, error = _weigh(error, max(drawn.error, gap * 30 / (30 + drawn.effective)), gap)
        blend(marginals, drawing.trust, f"{drawn.draws:,} sampled solutions", drawn.effective > 100)
    if solutions.estimate:
        solutions.trust, error = blend_chains(solutions.estimate, "compiled blocks")
        joining.trust = (1 - solutions.trust) * (joining.trust if chains else 0.3)
    # All stages can miss a mode, if the bounds leave room for it. Populations that disagree hint at one.
    unseen = annealed.error * min(0.1 + annealed.error / _APART, 1) if annealed else _UNCHECKED
    unseen = min(unseen, math.sqrt(max(high - low, 0)) / 4)
    parts = [f"{share:.0%} from {name}, " for name, share in sources.items() if share >= 0.005]
    found.method = "".join(parts) + "the rest " * bool(parts) + found.method
    found.error = min(_CAUTION * max(error, unseen), 1.0)
    return found, max(weight, unseen / max(error, unseen, 1e-300) * min(unseen / _APART * 4, 1))


def best_log_z(bethe: Mean, sampled: list[Mean], low: float, high: float) -> float:
    """Sampling errs on the low side: by Markov's inequality, it is seldom more than a few nats too high."""
    floor = max([low, *(mean.log - 3 - min(mean.error, 3) for mean in sampled)])
    sampled = [mean for mean in sampled if mean.log + 2 * mean.error >= floor]
    inside = min(max(bethe.log, low), high)
    if (excess := abs(inside - bethe.log)) > (high - low) / 2 or bethe.error > 100 * (high - low):
        # Where BP is so far off, the upper bound, which relaxes the model as BP does, is the looser one.
        inside = low + (high - low) / 6
    bethe = Mean(inside, bethe.error + excess)
    if not sampled:
        return max(bethe.log, floor)
    best = surest(sampled)
    # An uncertain sample that falls short says little against a Bethe estimate that has settled.
    shortfall = (bethe.log - best.log) * min(best.error, 1) if bethe.error < best.error else 0
    weight, _ = _weigh(bethe.error, max(best.error, shortfall) + 1e-12, abs(best.log - bethe.log))
    return max(weight * best.log + (1 - weight) * bethe.log if weight < 0.99 else best.log, floor)
