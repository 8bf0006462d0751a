"""Table messages along a chain of joint states: forward, backward and Viterbi."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cliquebp._support import memory, progress
from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import Pointer, at, inlined, kernel
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.inference.continuous.dense import add_rows
from cliquebp.kernel.arithmetic import wide

# No product of three numbers above this underflows, so a zero is a proof. Smaller ones take logarithms.
SMALL = 1e-100
_SLICE = 1e8
_FEW_STATES = 12  # Rows shorter than this gain nothing from SIMD.

Steps = tuple[int, int, int]  # The arguments of a range.


class Chain(NamedTuple):
    """``move[i, j]`` weighs a step from state i to j. Step t also weighs the rows ``seen[t]`` of
    ``emissions``."""

    move: Floats
    emissions: Floats
    seen: Ints


@inlined
def _normalize(values: Pointer, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += values[j]
    scale = 1 / total
    for j in range(size):
        values[j] *= scale
    return total


@inlined
def _normalize_logs(logs: Pointer, size: int) -> float:
    peak, total = -math.inf, 0.0
    for j in range(size):
        peak = max(peak, logs[j])
    if peak > -math.inf:
        for j in range(size):
            total += math.exp(logs[j] - peak)
        peak += math.log(total)
    for j in range(size):
        logs[j] -= peak
    return peak


@inlined
def _pass_of(size: int, chain: Chain, steps: Steps, message: Floats, spare: Floats, beliefs: Floats) -> float:
    columns, incoming, move = chain.seen.shape[1], at(message, 0), at(chain.move, 0)
    log_z, weight, weighed = 0.0, 1.0, at(spare, 0)
    for t in range(steps[0], steps[1], steps[2]):
        belief, seen, is_small, total = at(beliefs, t * size), at(chain.seen, t * columns), False, 0.0
        if steps[2] < 0:
            for j in range(size):
                belief[j] *= incoming[j]
            _normalize(belief, size)
        for column in range(columns):
            emission, source, total = (
                at(chain.emissions, seen[column] * size),
                weighed if column else incoming,
                0.0,
            )
            for j in range(size):
                weighed[j] = x = source[j] * emission[j]
                is_small |= (x > 0) & (x < SMALL)
                total += x
        if is_small or total == 0:
            return math.nan
        scale, weight = 1 / total, weight * total
        if not SMALL < weight < 1 / SMALL:
            log_z, weight = log_z + math.log(weight), 1.0
        for j in range(size if steps[2] > 0 else 0):
            belief[j] = weighed[j] * scale
        if size < _FEW_STATES:
            for j in range(size):
                total = 0.0
                for i in range(size):
                    total += weighed[i] * move[i * size + j]
                incoming[j] = total * scale
        else:
            for j in range(size):
                weighed[j], incoming[j] = weighed[j] * scale, 0.0
            add_rows(incoming, size, weighed, size, move, size)
    return log_z + math.log(weight)


@kernel
def _pass(chain: Chain, steps: Steps, message: Floats, spare: Floats, beliefs: Floats) -> float:
    """Overwrites ``message``, which is into the next step, and ``beliefs``, which a backward pass multiplies.

    Returns the log of the weight that normalising took out, or NaN if a number got too small.
    """
    if len(message) == 2:  # As a constant, so that the loops vanish.
        return _pass_of(2, chain, steps, message, spare, beliefs)
    return _pass_of(len(message), chain, steps, message, spare, beliefs)


@inlined
def _sum_over_moves(
    target: Pointer, logs: Pointer, size: int, moves: tuple[Pointer, Pointer], spare: Pointer
) -> None:
    """In floats where they are large enough that what underflowed is of no account, else term by term."""
    move, log_move = moves
    for j in range(size):
        spare[j], target[j] = math.exp(logs[j]), 0.0
    add_rows(target, size, spare, size, move, size)
    for j in range(size):
        if target[j] > SMALL * SMALL:
            target[j] = math.log(target[j])
        else:
            terms = 0
            for i in range(size):
                spare[terms] = logs[i] + log_move[i * size + j]
                terms += spare[terms] > -math.inf
            target[j] = _normalize_logs(spare, terms)


@kernel
def _pass_logs(
    logs: Chain, move: Floats, steps: Steps, message: Floats, spare: Floats, beliefs: Floats
) -> tuple[float, int]:
    """``_pass`` on logarithms. Also returns the step at which it stopped, if the weight is zero."""
    size, incoming, log_z = len(message), at(message, 0), 0.0
    for t in range(steps[0], steps[1], steps[2]):
        belief = at(beliefs, t * size)
        if steps[2] < 0:
            for j in range(size):
                belief[j] += incoming[j]
            _normalize_logs(belief, size)
            belief = at(spare, size)
        _weigh_logs(belief, incoming, size, logs, t)
        log_z += _normalize_logs(belief, size)
        if log_z == -math.inf:
            return log_z, t
        _sum_over_moves(incoming, belief, size, (at(move, 0), at(logs.move, 0)), at(spare, 0))
    return log_z, -1


@inlined
def _weigh_logs(belief: Pointer, incoming: Pointer, size: int, logs: Chain, t: int) -> None:
    columns = logs.seen.shape[1]
    for column in range(columns):
        emission = at(logs.emissions, at(logs.seen, t * columns)[column] * size)
        source = belief if column else incoming
        for j in range(size):
            belief[j] = source[j] + emission[j]


@inlined
def _larger(a: float, b: float) -> float:
    """With no care for NaN, this is one instruction."""
    return a if a > b else b


@inlined
def _maximize_two(logs: Chain, steps: Steps, incoming: Pointer, beliefs: Floats) -> None:
    """Each step waits for the last, so it pays to keep the message out of memory."""
    move, columns, a, b = at(logs.move, 0), logs.seen.shape[1], incoming[0], incoming[1]
    for t in range(steps[0], steps[1]):
        belief, seen = at(beliefs, 2 * t), at(logs.seen, t * columns)
        for column in range(columns):
            emission = at(logs.emissions, 2 * seen[column])
            a, b = a + emission[0], b + emission[1]
        belief[0], belief[1] = a, b
        a, b = _larger(a + move[0], b + move[2]), _larger(a + move[1], b + move[3])
    incoming[0], incoming[1] = a, b


@kernel
def _maximize(logs: Chain, steps: Steps, message: Floats, beliefs: Floats) -> None:
    """A forward pass of max-sum. Overwrites ``message`` and ``beliefs``."""
    size, incoming, move, last = len(message), at(message, 0), at(logs.move, 0), len(message) - 1
    if size == 2:
        _maximize_two(logs, steps, incoming, beliefs)
        return
    for t in range(steps[0], steps[1]):
        belief = at(beliefs, t * size)
        _weigh_logs(belief, incoming, size, logs, t)
        for j in range(size):
            incoming[j] = belief[last] + move[last * size + j]
        for i in range(0, last, 3):
            k, m = min(i + 1, last), min(i + 2, last)
            a, b, c = belief[i], belief[k], belief[m]
            u, v, w = at(move, i * size), at(move, k * size), at(move, m * size)
            for j in range(size):
                incoming[j] = _larger(_larger(a + u[j], b + v[j]), _larger(c + w[j], incoming[j]))


@inlined
def _best_before(belief: Pointer, into: Pointer, size: int) -> int:
    best, state = belief[0] + into[0], 0
    for i in range(1, size):
        state += (i - state) * (belief[i] + into[i] > best)
        best = _larger(belief[i] + into[i], best)
    return state


@kernel
def _trace_back(log_move_into: Floats, beliefs: Floats, path: Ints) -> None:
    """Overwrites ``path``, all but its last state."""
    size, state, into = len(log_move_into), path[-1], at(log_move_into, 0)
    for t in range(len(path) - 2, -1, -1):
        belief = at(beliefs, t * size)
        if size == 2:  # Neither choice need wait for the later state.
            state = (_best_before(belief, into, 2) & ~state) | (_best_before(belief, at(into, 2), 2) & state)
        else:
            state = _best_before(belief, at(into, state * size), size)
        path[t] = state


def impossible_at(step: int) -> ImpossibleEvidenceError:
    return ImpossibleEvidenceError(f"the readings up to step {step} have probability zero under this model")


class Passes:
    """The passes over chains that have these moves and emissions, which are given as logarithms.

    ``start`` is the log message into the first step, and ``seen`` has at least one column.
    """

    def __init__(self, log_move: Floats, log_emissions: Floats) -> None:
        self._logs = {1: log_move.copy("C"), -1: log_move.T.copy("C")}
        self._moves = {direction: np.exp(logs) for direction, logs in self._logs.items()}
        self._log_emissions, self._emissions = log_emissions, np.exp(log_emissions)
        self._is_plain = _is_plain(log_move) and _is_plain(log_emissions)

    def beliefs(self, start: Floats, seen: Ints, smooth: bool) -> tuple[Floats, float]:
        """A row for each step, and the log evidence."""
        beliefs, flat = self._room(seen), np.zeros(len(start))
        if self._is_plain and _is_plain(start):
            log_z = self._in_floats(1, np.exp(start), seen, beliefs)
            if not (
                math.isnan(log_z) or (smooth and math.isnan(self._in_floats(-1, flat + 1, seen, beliefs)))
            ):
                return beliefs, log_z
        log_z = self.in_logs(1, start.copy(), seen, beliefs)
        if smooth:
            self.in_logs(-1, flat, seen, beliefs)
        return wide.exponentials(beliefs), log_z

    def best_path(self, start: Floats, seen: Ints) -> tuple[Ints, float]:
        beliefs, path = self._room(seen), np.zeros(len(seen), np.int64)
        logs, message = Chain(self._logs[1], self._log_emissions, seen), start.copy()
        for steps in self._slices(len(seen), 1):
            _maximize(logs, steps, message, beliefs)
        if (log_weight := float(beliefs[-1].max())) == -math.inf:
            raise impossible_at(int(beliefs.max(axis=1).argmin()))
        path[-1] = beliefs[-1].argmax()
        _trace_back(self._logs[-1], beliefs, path)
        return path, log_weight

    def in_logs(self, direction: int, message: Floats, seen: Ints, beliefs: Floats) -> float:
        """Overwrites ``message`` and ``beliefs``."""
        logs, move = Chain(self._logs[direction], self._log_emissions, seen), self._moves[direction]
        spare, total = np.zeros(2 * len(message)), 0.0
        for steps in self._slices(len(seen), direction):
            log_z, stop = _pass_logs(logs, move, steps, message, spare, beliefs)
            if stop >= 0:
                raise impossible_at(stop)
            total += log_z
        return total

    def _in_floats(self, direction: int, message: Floats, seen: Ints, beliefs: Floats) -> float:
        chain, total = Chain(self._moves[direction], self._emissions, seen), 0.0
        for steps in self._slices(len(seen), direction):
            if math.isnan(total := total + _pass(chain, steps, message, np.zeros(len(message)), beliefs)):
                break
        return total

    def _room(self, seen: Ints) -> Floats:
        memory.require(16.0 * len(seen) * len(self._logs[1]), f"a chain of {len(seen):,} steps")
        return np.empty((len(seen), len(self._logs[1])))

    def _slices(self, count: int, direction: int) -> Iterator[Steps]:
        size = int(_SLICE / (self._logs[1].size + 100)) + 1
        for first in range(0, count, size):
            progress.report("propagating", first / count)
            part = range(count)[::direction][first : first + size]
            yield part.start, part.stop, direction


def _is_plain(logs: Floats) -> bool:
    return bool(logs.min(initial=0, where=logs > -np.inf) >= math.log(SMALL))
