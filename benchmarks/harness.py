"""What the benchmarks share: the bnlearn nets, timing, and running a peer under limits."""

import contextlib
import importlib.util
import multiprocessing
import resource
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import cliquebp as cb
from cliquebp.lab.metrics import errors, open_variables
from cliquebp.model.evidence import encode

PEER_SECONDS, PEER_BYTES = 60, 8 * 2**30


def bnlearn_files(names: Sequence[str] = ()) -> dict[str, Path]:
    """The networks in the pgmpy wheel: all 24, or those named."""
    folder = Path(importlib.util.find_spec("pgmpy").origin).parent / "utils" / "example_models"
    files = {path.name.removesuffix(".bif.gz"): path for path in sorted(folder.glob("*.bif.gz"))}
    return {name: files[name] for name in names or files}


def timed(work: Callable[[], Any], seconds: float = 0.3) -> tuple[float, Any]:
    """The median time of ``work`` over about ``seconds``, and its result. A short first run is left out."""
    times, total = list[float](), 0.0
    while not times or (total - times[0] < seconds and total < 10 * seconds):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
        total += times[-1]
    return statistics.median(times[1:] or times), result


def limited(function: Callable[..., Any], *arguments: Any, seconds: float = PEER_SECONDS) -> Any:
    """``function(*arguments)`` in a process of its own, or ``None`` if it runs out of time or memory."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_call, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def _call(sender: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    allowed = resource.getrlimit(resource.RLIMIT_AS)[1]
    limit = PEER_BYTES if allowed == resource.RLIM_INFINITY else min(PEER_BYTES, allowed)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    warnings.simplefilter("ignore", FutureWarning)
    with contextlib.suppress(MemoryError):
        sender.send(function(*arguments))


def hellinger(model: cb.Model, evidence: dict[Any, Any], exact: np.ndarray, found: np.ndarray) -> float:
    """The mean over the unobserved variables with more than one state."""
    variables = open_variables(model, encode(model, evidence))
    return errors(exact, found, model.state_start, variables).summary()["mean_hellinger"]


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))
