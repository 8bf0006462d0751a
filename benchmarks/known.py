"""Models beyond quick exact inference whose marginals are known: from closed forms, from a long exact run,
or from published files."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp

import cliquebp as cb
from cliquebp.formats.uai import load_log_evidence, load_marginals


class Case(NamedTuple):
    family: str
    model: cb.Model
    evidence: dict[Any, Any]
    marginals: np.ndarray
    log_z: float


def complete_potts(count: int, coupling: float, fields: np.ndarray) -> Case:
    """Every pair that agrees gains ``coupling``. The weight depends only on how many take each state."""
    states = len(fields)
    tallies = np.array(
        [[*x, count - sum(x)] for x in product(range(count + 1), repeat=states - 1) if sum(x) <= count]
    )
    logs = gammaln(count + 1) + (
        tallies * fields + coupling * tallies * (tallies - 1) / 2 - gammaln(tallies + 1)
    ).sum(axis=1)
    factors = [cb.Factor([v], np.exp(fields)) for v in range(count)]
    factors += [cb.Factor(pair, np.exp(coupling * np.eye(states))) for pair in combinations(range(count), 2)]
    model, log_z = cb.MarkovNetwork(dict.fromkeys(range(count), range(states)), factors), logsumexp(logs)
    return Case(
        f"complete, {states} states", model, {}, np.tile(np.exp(logs - log_z) @ tallies / count, count), log_z
    )


def complete_blocks(rng: np.random.Generator, blocks: int, size: int, strength: float) -> Case:
    """A dense spin glass: all spins are coupled, by a number of either sign for each two blocks. The weight
    depends only on the blocks' sums. Each spin's sign is then flipped at random, which changes no weight."""
    count, upper = blocks * size, np.triu(rng.normal(0, strength / size, (blocks, blocks)))
    couplings, fields = upper + np.triu(upper, 1).T, rng.normal(0, 0.03, blocks)
    ups = np.array(list(product(range(size + 1), repeat=blocks)))
    sums = 2 * ups - size
    logs = (gammaln(size + 1) - gammaln(ups + 1) - gammaln(size - ups + 1)).sum(axis=1) + sums @ fields
    logs += (((sums @ couplings) * sums).sum(axis=1) - size * np.trace(couplings)) / 2
    block, sign, log_z = np.arange(count) // size, rng.choice([-1, 1], count), logsumexp(logs)
    a, b = np.triu_indices(count, 1)
    spin, means = np.array([-1, 1]), sign * (np.exp(logs - log_z) @ sums / size)[block]
    pairs = (sign[a] * sign[b] * couplings[block[a], block[b]])[:, None, None] * np.outer(spin, spin)
    unary = np.outer(sign * fields[block], spin)
    model = cb.MarkovNetwork.pairwise(unary, np.column_stack([a, b]), pairs, log=True)
    return Case("complete, frustrated", model, {}, (1 + np.outer(means, spin)).ravel() / 2, log_z)


def closed_forms(rng: np.random.Generator) -> Iterator[Case]:
    for strength, field in product([1, 2.4, 4, 8, -4, -40], [0.01, 0.2]):
        count = int(rng.integers(45, 80))
        yield complete_potts(count, strength / count, np.array([0, field * rng.uniform(0.5, 2)]))
    for strength in 2, 3, 5, -10:
        count = int(rng.integers(28, 45))
        yield complete_potts(count, strength / count, rng.normal(0, 0.02, 3))
    for strength in 0.3, 0.6, 1, 2:
        yield complete_blocks(rng, 4, int(rng.integers(15, 25)), strength)


def generated(rng: np.random.Generator) -> Iterator[Case]:
    make, seed = cb.generators, int(rng.integers(2**31))
    models = {
        "spin glass": [
            make.grid(19, coupling=x, field=h, seed=seed) for x, h in product([0.5, 1.5, 3], [0.1, 1])
        ],
        "noisy 2-SAT": [
            make.random_ksat(n, 260, noise=x, seed=seed) for n, x in product([60, 100], [0.02, 0.3])
        ],
        "2-SAT": [make.planted_2sat(300, m, seed=seed + m) for m in (380, 400, 420)],
        "3-SAT": [make.random_ksat(n, m, 3, seed=seed) for n, m in [(45, 90), (60, 170), (90, 330)]],
        "random DAG": [make.random_dag(n, k, seed=seed) for n, k in [(110, 3), (70, 4)]],
        "noisy OR": [make.noisy_or_net(45, n, 4, seed=seed) for n in (50, 60)],
    }
    for family, model in ((name, member) for name, members in models.items() for member in members):
        evidence = {}
        if family in ("random DAG", "noisy OR"):
            evidence = {v: model.states(v)[1] for v in model.variables[-len(model.variables) // 3 :]}
        if (exact := cb.AnytimeBP(model, work=3e10).infer(evidence)).exact:
            yield Case(family, model, evidence, exact.values_by_state, exact.log_evidence)


def circuits(rng: np.random.Generator, words: int = 2**16) -> Iterator[Case]:
    """Random gates as clauses, with a few outputs fixed. The truth is from simulating 64 inputs a word."""
    for inputs, gates, outputs in (60, 500, 4), (100, 800, 5), (150, 1500, 4):
        values, clauses = list(rng.integers(2**64, size=(inputs, words), dtype=np.uint64)), []
        for gate in range(inputs + 1, inputs + gates + 1):
            a, b = (1 + rng.choice(gate - 1, 2, replace=False)) * rng.choice([-1, 1], 2)
            x, y = (values[v - 1] if v > 0 else ~values[-v - 1] for v in (a, b))
            is_xor = rng.random() < 0.2
            values.append(x ^ y if is_xor else x & y)
            clauses += [[-gate, a, b], [-gate, -a, -b], [gate, -a, b], [gate, a, -b]] * is_xor
            clauses += [[-gate, a], [-gate, b], [gate, -a, -b]] * (not is_xor)
        even = [v for v, bits in enumerate(values) if abs(np.bitwise_count(bits).mean() - 32) < 10][-outputs:]
        kept = np.bitwise_and.reduce([values[v] for v in even])
        true = (
            np.array([np.bitwise_count(bits & kept).sum() for bits in values]) / np.bitwise_count(kept).sum()
        )
        model = cb.sat_net([*clauses, *([v + 1] for v in even)])
        log_z = np.log(np.bitwise_count(kept).mean() / 64) - gates * np.log(2)
        yield Case("circuits", model, {}, np.column_stack([1 - true, true]).ravel(), log_z)


def formulas(folder: Path, seconds: float = 60) -> Iterator[Case]:
    """Those that have solutions, and that a long run solves exactly."""
    for path in sorted([*folder.glob("*.cnf"), *folder.glob("*.cnf.gz")]):
        with suppress(cb.ImpossibleEvidenceError):
            if (exact := cb.AnytimeBP(model := cb.load(path), seconds).infer()).exact:
                yield Case("formulas", model, {}, exact.values_by_state, exact.log_evidence)


def published(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.uai.gz")):
        model, stem = cb.load(path), path.name.removesuffix(".gz")
        evidence, marginals = (
            cb.load_evidence(folder / f"{stem}.evid", model),
            load_marginals(folder / f"{stem}.MAR"),
        )
        yield Case(
            stem.rpartition("_")[0],
            model,
            evidence,
            np.concatenate(marginals),
            load_log_evidence(folder / f"{stem}.PR"),
        )
