"""The formats of the UAI inference competitions: models, evidence (``.evid``), queries and results.

Variables and states have no names there, only positions from 0.
"""

import math
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints, row_numbers, starts
from cliquebp.errors import EvidenceError
from cliquebp.formats import uai_orders
from cliquebp.formats.files import AnyPath, naming, read_text
from cliquebp.formats.scanning import Cursor, NumberStream
from cliquebp.model.factors import Factors
from cliquebp.model.nets import BayesNet, MarkovNetwork, Model
from cliquebp.model.tables import MAX_AXES, check_entries
from cliquebp.model.variables import Variables

_COMMENT = re.compile(r"#.*")
# Starting at the line end, not at ^, lets the search skip from line to line.
_COMMENT_LINE = re.compile(r"\n[ \t]*c(?!\S).*")
_EVID = re.compile(r"EVID\b", re.IGNORECASE)


def read(text: str) -> Model:
    cursor = _without_comments(text)
    kind, stream = _keyword(cursor, "BAYES", "MARKOV"), cursor.rest()
    cards = stream.integers(stream.count("the number of variables"), 1, 2**31, "the numbers of states")
    if not len(cards):
        raise stream.fault(0, "the model has no variables")
    memory.require(64 * cards.sum(dtype=float), f"a model with {cards.sum():,} states")
    scope_start, scopes = _scopes(stream, len(cards))
    first_table = stream.position
    factors = Factors(cards, scope_start, scopes, *_tables(stream, cards, scope_start, scopes))

    def owner(f: int) -> str:
        return f"line {stream.line(first_table + int(factors.table_start[f]) + f)}: factor {f}"

    check_entries(factors.table_start, factors.tables, owner)
    labels = {card: tuple(range(card)) for card in set(cards.tolist())}
    names = Variables(range(len(cards)), [labels[card] for card in cards.tolist()])
    if kind == "MARKOV":
        return MarkovNetwork.from_arrays(names, uai_orders.markov_factors(text, factors))
    factors, are_cpts = uai_orders.bayes_factors(text, factors, owner)
    return (BayesNet if are_cpts else MarkovNetwork).from_arrays(names, factors)


def _without_comments(text: str) -> Cursor:
    return Cursor(_COMMENT.sub("", _COMMENT_LINE.sub("\n", "\n" + text)), line=0)


def _keyword(cursor: Cursor, *keywords: str) -> str:
    pattern = re.compile(rf"({'|'.join(keywords)})\b", re.IGNORECASE)
    return cursor.expect(pattern, " or ".join(keywords))[0].upper()


def _scopes(stream: NumberStream, variables: int) -> tuple[Ints, Ints]:
    count = stream.count("the number of factors")
    first, lengths = stream.position, []
    for _ in range(count):
        lengths.append(stream.count("the length of a scope"))
        if lengths[-1] > MAX_AXES:
            raise stream.fault(stream.position - 1, f"a scope can have {MAX_AXES} variables at most")
        stream.take(lengths[-1], "a scope")
    start = starts(lengths)
    factor = row_numbers(start)
    positions = first + np.arange(len(factor)) + factor + 1
    scopes = stream.integers_at(positions, 0, variables - 1, "the variables of a scope")
    pairs = np.sort(factor * variables + scopes)
    if len(twice := np.flatnonzero(np.diff(pairs) == 0)):
        raise stream.fault(
            positions[twice[0]], f"this scope has variable {pairs[twice[0]] % variables} twice"
        )
    return start, scopes


def _tables(stream: NumberStream, cards: Ints, scope_start: Ints, scopes: Ints) -> tuple[Ints, Floats]:
    first, sizes = stream.position, np.ones(len(scope_start) - 1)
    with np.errstate(over="ignore"):
        np.multiply.at(sizes, row_numbers(scope_start), cards[scopes])
    for f, size in enumerate(sizes.tolist()):
        if (given := stream.count("the size of a table")) != size:
            message = f"factor {f} declares {given:.15g} entries, but its variables give {size:.15g}"
            raise stream.fault(stream.position - 1, message)
        stream.take(given, "a table")
    stream.finish()
    start = starts(sizes)
    return start, np.delete(stream.values[first:], start[:-1] + np.arange(len(sizes)))


def write(model: Model) -> Iterator[str]:
    """Built-in evidence becomes a 0/1 factor for each variable. Names go in comments after the tables."""
    names, observed = model.names, np.flatnonzero(model.fixed >= 0).tolist()
    factors = [([*map(names.position, f.variables)], np.asarray(f.table)) for f in model.tables()]
    factors += [([v], np.eye(1, len(names.states[v]), model.fixed[v])[0]) for v in observed]
    yield "BAYES\n" if isinstance(model, BayesNet) and not observed else "MARKOV\n"
    yield f"{len(names)}\n{_line(names.cards())}{len(factors)}\n"
    for scope, _ in factors:
        yield _line([len(scope), *scope])
    for _, table in factors:
        yield f"\n{table.size}\n"
        yield from map(_line, table.reshape(-1, table.shape[-1] if table.ndim else 1))
    for v, (name, states) in enumerate(zip(names.names, names.states, strict=True)):
        hidden = ", hidden" if v >= names.shown_count else ""
        if hidden or repr((name, states)) != repr((v, tuple(range(len(states))))):
            yield f"# variable {v} is {name!r}{hidden}, with states {list(states)!r}\n"


def _line(values: ArrayLike) -> str:
    return " ".join(map(repr, np.asarray(values).tolist())) + "\n"


def read_evidence(text: str, model: Model) -> list[list[tuple[Hashable, Hashable]]]:
    """The pairs of each sample in an ``.evid`` file, whose numbers are positions of variables and states."""
    cursor = _without_comments(text)
    cursor.take(_EVID)
    if not (stream := cursor.rest()).left:
        return [[]]
    lengths = [len(line.split()) for line in cursor.text[cursor.offset :].splitlines() if line.strip()]
    # The number of samples is optional. A sample has an odd number of numbers: its count, then pairs.
    first, lines = stream.values[0], len(lengths) - 1
    has_several = lines > 1 and lengths[0] == 1 and first == lines and all(n % 2 for n in lengths)
    is_counted = has_several or (first == 1 and stream.left % 2 == 0)
    count = stream.count("the number of samples") if is_counted else 1
    samples = []
    for number in range(1, count + 1):
        start = stream.position
        samples.append(_sample(stream, model.names))
        if has_several and stream.position - start != lengths[number]:
            raise stream.fault(start, "this sample's count does not match the pairs on its line")
    stream.finish()
    return samples


def _sample(stream: NumberStream, names: Variables) -> list[tuple[Hashable, Hashable]]:
    pairs = []
    for _ in range(stream.count("the number of observed variables")):
        (v,) = stream.integers(1, 0, len(names) - 1, "the observed variables")
        (state,) = stream.integers(1, 0, len(names.states[v]) - 1, f"the states of variable {v}")
        pairs.append((names.names[v], names.states[v][state]))
    return pairs


def _last_result(path: AnyPath, task: str) -> NumberStream:
    """A solver that improves its answer appends the new one after a line ``-BEGIN-``."""
    cursor = _without_comments(read_text(path))
    _keyword(cursor, task)
    if (last := cursor.text.rfind("-BEGIN-")) >= 0:
        cursor.move(last + len("-BEGIN-"))
    return cursor.rest()


def load_marginals(path: AnyPath) -> list[Floats]:
    """The marginal of each variable in a ``.MAR`` file."""
    with naming(path):
        stream = _last_result(path, "MAR")
        if stream.left > 1 and stream.values[0] == 1 and stream.left != 2 + stream.values[1]:
            stream.take(1, "the number of samples")
        count = stream.count("the number of variables")
        marginals = [stream.take(stream.count("a number of states"), "a marginal") for _ in range(count)]
        stream.finish()
    return marginals


def load_log_evidence(path: AnyPath) -> float:
    """The natural logarithm of Z, from a ``.PR`` file, which holds log10 Z."""
    with naming(path):
        stream = _last_result(path, "PR")
        if stream.left == 2 and stream.values[0] == 1:
            stream.take(1, "the number of samples")
        (log10,) = stream.take(1, "the result")
        stream.finish()
    return float(log10) * math.log(10)


def format_marginals(marginals: Iterable[ArrayLike]) -> str:
    """The text of a ``.MAR`` file, given a marginal for every variable in order."""
    parts = [f"{np.size(marginal)} {_line(marginal).rstrip()}" for marginal in marginals]
    return f"MAR\n{' '.join([str(len(parts)), *parts])}\n"


def load_query(path: AnyPath, model: Model) -> list[Hashable]:
    """The variables of a marginal MAP task, from a ``.query`` file: their number, then their positions."""
    with naming(path, EvidenceError):
        stream, names = _without_comments(read_text(path)).rest(), model.names.names
        count = stream.count("the number of query variables")
        variables = stream.integers(count, 0, len(names) - 1, "the query variables")
        stream.finish()
    return [names[v] for v in dict.fromkeys(variables.tolist())]


def format_log_evidence(log_evidence: float) -> str:
    """The text of a ``.PR`` file."""
    return f"PR\n{log_evidence / math.log(10)!r}\n"


def format_assignment(task: str, model: Model, assignment: Mapping[Hashable, Hashable]) -> str:
    """The result of the task ``MPE``, a state for each variable in order, or of ``MMAP``, which has pairs."""
    numbers = [len(assignment)]
    for name, state in assignment.items():
        v = model.names.position(name)
        numbers += [v] * (task == "MMAP") + [model.names.state_position(v, state)]
    return f"{task}\n{_line(numbers)}"
