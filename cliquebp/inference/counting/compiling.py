"""Top-down compilation: DPLL with component caching, whose trace is a decision-DNNF circuit.

Each step sets a variable of a component both ways, and splits what is left into components again. A
component is a bitset of its variables and of its long clauses that are still open. It is compiled once.
"""

from typing import NamedTuple

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Bools, Floats, Ints, row_numbers, starts
from cliquebp._support.jit import Pointer, at, bit_count, fetch, highest_bit, inlined, kernel, lowest_bit
from cliquebp.inference.counting.circuit import Circuit
from cliquebp.inference.reduce.clauses import Clauses
from cliquebp.inference.reduce.trail import DEPTH, EFFORT, LENGTH, POSSIBLE, UNDECIDED, Trail, assume, undo

# A component: its hash or, in the cache, its node; its first word, its number of words, and those words.
_HASH, _FIRST, _COUNT, _WORDS = range(4)
# A frame of the search. Its components wait from ``_PENDING`` to ``_END``, the next of them at ``_NEXT``.
_KEY, _LITERAL, _BRANCH, _PENDING, _NEXT, _END, _CHILDREN, _MIDDLE = range(8)
_FRAME = 8
# The counters of a search.
_HEIGHT, _STACKED, _NODES, _KEYS, _IS_OPEN = range(5)
_OFFSET = 2**36 - 1


class _Rows(NamedTuple):
    """Sparse bitsets: a row has pairs of a word's number and its bits, in fours."""

    start: Ints
    pairs: Ints

    @classmethod
    def of(cls, count: int, rows: Ints, members: Ints, group: int) -> "_Rows":
        words = count // 64 + 1
        keys = np.sort(rows * (64 * words) + members)
        first = np.flatnonzero(np.diff(keys >> 6, prepend=-1))
        row, word = np.divmod(keys[first] >> 6, words)
        lengths = np.bincount(row, minlength=count)
        start = starts(-(-lengths // group) * group)
        pairs = np.zeros((start[-1], 2), np.int64)
        places = (start - starts(lengths))[row] + np.arange(len(row))
        pairs[:, 0] = words + np.arange(len(pairs)) % group
        pairs[places, 0], pairs[places, 1] = word, np.bitwise_or.reduceat(1 << (keys & 63), first)
        return cls(2 * start, pairs.ravel())


class _Graph(NamedTuple):
    """Variables and long clauses share one numbering, in which an elimination subtree is a range."""

    neighbours: _Rows
    satisfied: _Rows  # For each literal, its variable and its clauses.
    shown: Ints  # The bitset of the variables that are counted.
    leaf: Ints  # For each literal its node, or -1 if it is not counted.
    priority: Floats
    variables: int


class _Search(NamedTuple):
    counters: Ints
    frames: Ints
    waiting: Ints  # Components.
    stack: Ints  # The children that open branches have so far.
    keys: Ints  # The components in the cache.
    table: Ints  # Open addressing: the high bits of a hash, and a place in ``keys``.
    branch_start: Ints
    children: np.ndarray
    scratch: Ints


class Compiler:
    """For a formula without unit clauses, and one ``solution`` of it. Only ``shown`` variables are counted.

    ``order`` is a postorder of an elimination tree.
    """

    def __init__(self, formula: Clauses, solution: Ints, shown: Bools, order: Ints, priority: Floats) -> None:
        count, long = formula.variables, formula.take(formula.widths > 2)
        rank = np.empty(count, np.int64)
        rank[order] = np.arange(count)
        lowest = np.minimum.reduceat(rank[long.literals >> 1], long.start[:-1])
        size, words = count + long.size, (count + long.size) // 64 + 1
        place = np.empty(size, np.int64)
        place[np.argsort(np.append(2 * rank + 1, 2 * lowest), kind="stable")] = np.arange(size)
        names = (2 * place[:count, None] + np.arange(2)).ravel()
        pairs, literals = names[formula.pairs] >> 1, names[long.literals]
        holders = place[count + row_numbers(long.start)]
        ends = np.append(pairs[:, 0], holders), np.append(pairs[:, 1], literals >> 1)
        leaf, states, scores = np.full(2 * size, -1), np.zeros(size, np.int64), np.zeros(size)
        leaf[names] = np.where(np.repeat(shown, 2), np.arange(2 * count), -1)
        states[place[:count]], scores[place[:count]] = solution, priority
        self._graph = _Graph(
            _Rows.of(size, np.concatenate(ends), np.concatenate(ends[::-1]), 4),
            _Rows.of(2 * size, np.append(names, literals), np.append(names >> 1, holders), 1),
            _bitset(place[:count][shown], words),
            leaf,
            scores,
            count,
        )
        self._trail = Trail.of(Clauses(size, formula.start, names[formula.literals]), states)
        self._variables, self._room = count, 4 * size + 8 * _FRAME
        # The first nodes after the literals are the variables themselves, each free to be either.
        self._search = _Search(
            np.array([0, 0, count, _WORDS + words, 0]),
            np.zeros(_FRAME, np.int64),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.append([0, 0, words], _bitset(np.arange(size), words)),
            np.zeros(64, np.int64),
            np.arange(2 * count + 1),
            np.arange(2 * count, dtype=np.int32),
            np.zeros(2 * (words + 4) + 2 * size + 10, np.int64),
        )

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in (*self._search, self._trail.clauses))

    @property
    def effort(self) -> int:
        return int(self._trail.counters[EFFORT])

    @property
    def coverage(self) -> float:
        """The largest open component with one branch done, as a share of the first.

        Effort grows exponentially with the size of a component, so the end is far off unless this is near 1.
        """
        search = self._search
        frames = search.frames[_FRAME : _FRAME * (search.counters[_HEIGHT] + 1)].reshape(-1, _FRAME)
        if not frames[:, _BRANCH].any():
            return float(not len(frames))
        keys = [search.keys[frames[k, _KEY] :] for k in (frames[:, _BRANCH].argmax(), 0)]
        part, whole = (
            np.bitwise_count(key[_WORDS : _WORDS + key[_COUNT]].view(np.uint64)).sum() for key in keys
        )
        return part / whole

    def advance(self, effort: float) -> Circuit | None:
        """Go on for so much effort, or until the circuit is whole."""
        deadline = int(self.effort + effort)
        while self.effort < deadline:
            progress.report("counting", 0)
            self._make_room()
            if _compile(self._graph, self._trail, self._search, self._room, deadline):
                start = self._search.branch_start[: 2 * self._search.counters[_NODES] + 1]
                return Circuit(self._variables, start, self._search.children[: start[-1]])
        return None

    def _make_room(self) -> None:
        search, room = self._search, self._room
        height, stacked, nodes, keys, _ = search.counters.tolist()

        def grown(array: np.ndarray, used: int, more: int) -> np.ndarray:
            if len(array) >= used + more + used // 4:
                return array
            longer = np.empty(2 * used + 2 * more, array.dtype)
            longer[:used] = array[:used]
            return longer

        table = search.table
        if 3 * (nodes - self._variables + height) > len(table):
            _index(search.keys[:keys], table := np.zeros(4 * len(table), np.int64))
        self._trail = self._trail.with_room()
        self._search = search._replace(
            frames=grown(search.frames, _FRAME * (height + 1), 4 * _FRAME),
            waiting=grown(search.waiting, search.frames[_FRAME * height + _END], room),
            stack=grown(search.stack, stacked, room),
            keys=grown(search.keys, keys, room),
            table=table,
            branch_start=grown(search.branch_start, 2 * nodes + 1, 8),
            children=grown(search.children, search.branch_start[2 * nodes], room),
        )


def _bitset(members: Ints, words: int) -> Ints:
    bits = np.zeros(64 * words, bool)
    bits[members] = True
    return np.packbits(bits, bitorder="little").view("<i8")


@kernel
def _compile(graph: _Graph, trail: Trail, search: _Search, room: int, deadline: int) -> bool:
    """Go on until the root is done, the effort passes ``deadline``, or an array may have too little room."""
    counters, stack, keys = at(search.counters, 0), at(search.stack, 0), at(search.keys, 0)
    branch_start, variables = at(search.branch_start, 0), graph.variables
    while trail.counters[EFFORT] < deadline:
        height = counters[_HEIGHT]
        frame = at(search.frames, _FRAME * height)
        if not counters[_IS_OPEN]:
            if len(search.stack) < counters[_STACKED] + room or len(search.waiting) < frame[_PENDING] + room:
                return False
            first = trail.counters[LENGTH]
            outcome = assume(trail, frame[_LITERAL] ^ frame[_BRANCH], deadline) if height else POSSIBLE
            if outcome == UNDECIDED:
                return False
            frame[_NEXT] = frame[_END] = frame[_PENDING]
            if outcome == POSSIBLE:
                _split(graph, trail, search, frame, first)
            counters[_IS_OPEN] = 1
        elif frame[_NEXT] < frame[_END]:
            if (
                len(search.keys) < counters[_KEYS] + room
                or len(search.frames) < _FRAME * (height + 2)
                or len(search.table) < 2 * (counters[_NODES] - variables + height)
            ):
                return False
            component = at(search.waiting, frame[_NEXT])
            frame[_NEXT] += _WORDS + component[_COUNT]
            key = _find(search, component)
            if key < counters[_KEYS]:
                stack[counters[_STACKED]] = keys[key]
                counters[_STACKED] += 1
                continue
            counters[_KEYS] += _WORDS + component[_COUNT]
            v, inner = _choose(graph, component), at(frame, _FRAME)
            inner[_KEY], inner[_LITERAL], inner[_BRANCH] = key, 2 * v + trail.solution[2 * v + 1], 0
            inner[_PENDING], inner[_END], inner[_CHILDREN] = frame[_END], frame[_END], counters[_STACKED]
            counters[_HEIGHT], counters[_IS_OPEN] = height + 1, 0
            trail.counters[EFFORT] += 100
        else:
            if height and trail.counters[DEPTH] == height:
                undo(trail, height)
            if height and not frame[_BRANCH]:
                frame[_BRANCH], frame[_MIDDLE], counters[_IS_OPEN] = 1, counters[_STACKED], 0
                continue
            node, first = counters[_NODES], frame[_CHILDREN]
            used, size = branch_start[2 * node], counters[_STACKED] - first
            if len(search.branch_start) < 2 * node + 3 or len(search.children) < used + size:
                return False
            for k in range(size):
                at(search.children, used)[k] = stack[first + k]
            branch_start[2 * node + 1] = used + (frame[_MIDDLE] - first if height else size)
            branch_start[2 * node + 2], counters[_NODES] = used + size, node + 1
            if height == 0:
                return True
            stack[first] = keys[frame[_KEY]] = 2 * variables + node
            counters[_HEIGHT], counters[_STACKED] = height - 1, first + 1
    return False


@inlined
def _split(graph: _Graph, trail: Trail, search: _Search, frame: Pointer, first: int) -> None:
    """Take the trail from ``first`` on out of the frame's component, and split the rest breadth first.

    Literals and free variables go on the stack, and larger components wait.
    """
    words, whole = len(graph.shown), at(search.keys, frame[_KEY])
    left, before, queue = (
        at(search.scratch, 0),
        at(search.scratch, words + 4),
        at(search.scratch, 2 * words + 8),
    )
    stack, stacked, leaf = at(search.stack, 0), search.counters[_STACKED], at(graph.leaf, 0)
    low, word = whole[_FIRST], whole[_FIRST] + whole[_COUNT] - 1
    for w in range(low, word + 1):
        left[w] = whole[_WORDS + w - low]
    start, pairs = at(graph.satisfied.start, 0), at(graph.satisfied.pairs, 0)
    for position in range(first, trail.counters[LENGTH]):
        literal = at(trail.literals, 0)[position]
        if left[literal >> 7] >> (literal >> 1 & 63) & 1:  # A learned clause may reach beyond the component.
            stack[stacked] = leaf[literal]
            stacked += leaf[literal] >= 0
            for k in range(start[literal], start[literal + 1], 2):
                left[pairs[k]] &= ~pairs[k + 1]
    for w in range(low, word + 1):
        before[w] = left[w]
    start, pairs, visits = at(graph.neighbours.start, 0), at(graph.neighbours.pairs, 0), 0
    while word >= low:
        if left[word] == 0:
            word -= 1
            continue
        top = highest_bit(left[word])
        queue[0], queue[1], head, tail, lowest = word, 1 << top, 0, 2, word
        left[word] ^= 1 << top
        while head < tail:
            w, bits = queue[head], queue[head + 1]
            item, bits, lowest = 64 * w + lowest_bit(bits), bits & (bits - 1), min(lowest, w)
            queue[head + 1] = bits
            head += 2 * (bits == 0)
            k, end = start[item], start[item + 1]
            while k < end:
                for j in range(0, 8, 2):
                    w = pairs[k + j]
                    bits = left[w] & pairs[k + j + 1]
                    left[w] ^= bits
                    queue[tail], queue[tail + 1] = w, bits
                    tail += 2 * (bits != 0)
                k += 8
                visits += 1
        if tail == 2:
            before[word], node = left[word], leaf[2 * (64 * word + top)]
            stack[stacked] = 2 * graph.variables + (node >> 1)
            stacked += node >= 0
            continue
        part, is_shown = at(search.waiting, frame[_END]), False
        part[_FIRST], part[_COUNT] = lowest, word + 1 - lowest
        for w in range(lowest, word + 1):
            part[_WORDS + w - lowest], before[w] = before[w] ^ left[w], left[w]
            is_shown |= part[_WORDS + w - lowest] & at(graph.shown, 0)[w] != 0
        if is_shown:  # Otherwise it counts once, since it has a solution.
            part[_HASH] = _hash(part)
            fetch(at(search.table, part[_HASH] & (len(search.table) - 1)))
            frame[_END] += _WORDS + part[_COUNT]
    search.counters[_STACKED] = stacked
    trail.counters[EFFORT] += 50 + 5 * visits + 3 * whole[_COUNT]


@inlined
def _choose(graph: _Graph, component: Pointer) -> int:
    """The counted variable to branch on, by its priority plus its neighbours in the component."""
    start, pairs = at(graph.neighbours.start, 0), at(graph.neighbours.pairs, 0)
    best, highest, words, low = -1, -np.inf, at(component, _WORDS), component[_FIRST]
    for k in range(component[_COUNT] - 1, -1, -1):
        bits = words[k] & at(graph.shown, low)[k]
        while bits:
            v, bits, degree = 64 * (low + k) + lowest_bit(bits), bits & (bits - 1), 0
            if at(graph.priority, 0)[v] + 32 * (start[v + 1] - start[v]) > highest:
                for p in range(start[v], start[v + 1], 2):
                    if 0 <= pairs[p] - low < component[_COUNT]:
                        degree += bit_count(words[pairs[p] - low] & pairs[p + 1])
                if at(graph.priority, 0)[v] + degree > highest:
                    best, highest = v, at(graph.priority, 0)[v] + degree
    return best


@inlined
def _hash(component: Pointer) -> int:
    mixed = component[_FIRST]
    for k in range(component[_COUNT]):
        mixed = (mixed ^ component[_WORDS + k]) * 0x5851F42D4C957F2D
        mixed = (mixed ^ (mixed >> 32 & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
    return mixed ^ (mixed >> 32 & 0xFFFFFFFF)


@inlined
def _find(search: _Search, component: Pointer) -> int:
    """The component's place in the cache's keys. A new one is copied to their end."""
    table, mask, size = at(search.table, 0), len(search.table) - 1, _WORDS + component[_COUNT]
    slot, tag = component[_HASH] & mask, component[_HASH] & ~_OFFSET
    while table[slot]:
        if table[slot] & ~_OFFSET == tag:
            key, k = at(search.keys, table[slot] & _OFFSET), _FIRST
            while k < size and key[k] == component[k]:
                k += 1
            if k == size:
                return table[slot] & _OFFSET
        slot = (slot + 1) & mask
    end = search.counters[_KEYS]
    table[slot] = tag | end
    for k in range(size):
        at(search.keys, end)[k] = component[k]
    return end


@kernel
def _index(keys: Ints, table: Ints) -> None:
    """Fill a new table with all keys but the root's."""
    place, mask = _WORDS + keys[_COUNT], len(table) - 1
    while place < len(keys):
        mixed = _hash(at(keys, place))
        slot = mixed & mask
        while table[slot]:
            slot = (slot + 1) & mask
        table[slot] = mixed & ~_OFFSET | place
        place += _WORDS + keys[place + _COUNT]
