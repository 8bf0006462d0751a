"""Learning, sampling, decoding and denoising beside other packages, in seconds of processor time.

python benchmarks/questions.py [learning] [sampling] [decoding] [images] [predicting]
"""

import logging
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from harness import bnlearn_files, print_header, print_row
from pgmpy import config

import cliquebp as cb


def spent(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least processor time of some runs, over all threads, and the result."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return min(times), result


def load(name: str) -> cb.BayesNet:
    return cb.load(bnlearn_files([name])[name])


def in_pyagrum(net: cb.BayesNet) -> Any:
    import pyagrum

    bn = pyagrum.BayesNet()
    for name in net.variables:
        bn.add(pyagrum.LabelizedVariable(name, name, list(net.states(name))))
    for name in net.variables:
        for parent in reversed(net.parents(name)):
            bn.addArc(parent, name)
        bn.cpt(name).fillWith(net.table(name).ravel().tolist())
    return bn


def learning() -> None:
    """Steps from one start. pgmpy drops rows with gaps, so it gets a hidden node in their place."""
    from pgmpy.estimators import ExpectationMaximization

    print_header("Net", "Data", "Peer", "Its step", "Ours", "Ratio", "Largest difference")
    for name in "alarm", "hepar2":
        net, rng = load(name), np.random.default_rng(0)
        whole = cb.JunctionTree(net).sample(2000)
        noise = {v: rng.dirichlet(np.ones(net.table(v).shape[-1]), net.table(v).shape[:-1]) for v in whole}
        start = net.with_tables({v: (net.table(v) + noise[v]) / 2 for v in whole})

        frame = whole.mask(rng.random(whole.shape) < 0.2)
        theirs, bn = spent(lambda: pyagrum_em(start, frame, 2))  # noqa: B023
        ours, fitted = spent(lambda: cb.fit(start, frame, 1, 2, 0, threads=1).net, 3)  # noqa: B023
        tables = {v: bn.cpt(v).reorganize([v, *net.parents(v)[::-1]]).toarray() for v in whole}
        gap = max(np.abs(fitted.table(v) - tables[v]).max() for v in whole)
        print_row(name, "2,000 rows, 20% gaps", "pyAgrum", theirs / 2, ours / 2, round(theirs / ours), gap)

        hidden = next(v for v in net.variables if any(v in net.parents(child) for child in net.variables))
        frame, model = whole.drop(columns=hidden)[:500].astype(object), cb.to_pgmpy(start)
        model.latents = {hidden}
        em = ExpectationMaximization(model, frame, state_names={v: list(net.states(v)) for v in frame})
        em.state_names[hidden] = list(range(len(net.states(hidden))))
        numbered = cb.BayesNet(
            cb.Node(n.name, em.state_names[n.name], n.table, parents=n.parents) for n in start.nodes()
        )
        first = {cpd.variable: cpd for cpd in cb.to_pgmpy(numbered).cpds}
        options = {
            "latent_card": {hidden: len(net.states(hidden))},
            "init_cpds": first,
            "show_progress": False,
        }
        theirs, cpds = spent(lambda: em.get_parameters(max_iter=1, **options))  # noqa: B023
        ours, fitted = spent(lambda: cb.fit(start, frame, 1e-12, 1, 0, threads=1).net, 3)  # noqa: B023
        gap = 0.0
        for cpd in cpds:
            axes = [cpd.variables.index(v) for v in (*net.parents(cpd.variable), cpd.variable)]
            gap = max(gap, np.abs(fitted.table(cpd.variable) - cpd.values.transpose(axes)).max())
        print_row(name, "500 rows, a hidden node", "pgmpy", theirs, ours, round(theirs / ours), gap)


def pyagrum_em(start: cb.BayesNet, frame: pandas.DataFrame, steps: int) -> Any:
    import pyagrum

    bn = in_pyagrum(start)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "cases.csv", index=False, na_rep="?")
        learner = pyagrum.BNLearner(str(path), bn, ["?"])
    learner.setNumberOfThreads(1)
    learner.useSmoothingPrior(1)
    learner.useEMWithDiffCriterion(1e-300, 0.0)
    learner.EMsetMaxIter(steps)
    return learner.learnParameters(bn, False)


def sampling() -> None:
    """Microseconds a row. Both peers reject the draws that contradict the evidence."""
    import pyagrum
    from pgmpy.factors.discrete import State
    from pgmpy.sampling import BayesianModelSampling

    print_header("Net", "P(evidence)", "pgmpy", "pyAgrum", "Ours", "Ratio to the faster")
    for name in "alarm", "hepar2":
        net = load(name)
        engine, bn, sampler = cb.JunctionTree(net), in_pyagrum(net), BayesianModelSampling(cb.to_pgmpy(net))
        for fraction in 0, 0.15:
            evidence = cb.sample_evidence(net, seed=1, fraction=fraction)
            chance = float(np.exp(engine.infer(evidence).log_evidence))
            ours = spent(lambda: engine.sample(100_000, evidence), 3)[0] / 100_000  # noqa: B023
            rows, given = max(20, int(30_000 * chance)), [State(*pair) for pair in evidence.items()]
            first = spent(lambda: sampler.rejection_sample(given, rows, show_progress=False))[0] / rows  # noqa: B023
            generator = pyagrum.BNDatabaseGenerator(bn)
            second = spent(lambda: generator.drawSamples(rows, evidence))[0]  # noqa: B023
            second /= generator.samplesNbRows()
            print_row(name, chance, 1e6 * first, 1e6 * second, 1e6 * ours, round(min(first, second) / ours))


def decoding() -> None:
    """Regular codes with three checks on each bit, over Gaussian noise. Milliseconds a word."""
    from ldpc.bp_decoder import BpDecoder

    print_header("Bits", "Degree", "Noise", "ldpc", "Its wrong words", "Ours", "Our wrong words", "Ratio")
    for bits, degree, sigma, words in (1008, 6, 0.7, 320), (1008, 6, 0.79, 320), (1024, 16, 0.5, 320):
        rng = np.random.default_rng(0)
        checks = np.concatenate([rng.permutation(bits).reshape(-1, degree) for _ in range(3)])
        matrix = np.zeros((len(checks), bits), np.uint8)
        np.put_along_axis(matrix, checks, 1, axis=1)
        ones = 1 / (1 + np.exp(2 * rng.normal(1, sigma, (words, bits)) / sigma**2))  # The word sent is all 0.
        decoder = BpDecoder(matrix, error_rate=0.1, max_iter=50, bp_method="product_sum")

        def with_ldpc(decoder: Any = decoder, ones: np.ndarray = ones, checks: np.ndarray = checks) -> int:
            wrong = 0
            for chances in ones:
                guess = (chances > 0.5).astype(np.uint8)
                decoder.update_channel_probs(np.minimum(chances, 1 - chances))
                wrong += (decoder.decode(np.bitwise_xor.reduce(guess[checks], axis=1)) != guess).any()
            return wrong

        nodes = [cb.Node(v, [0, 1], [0.5, 0.5]) for v in range(bits)]
        gates = [cb.Xor(f"check {c}", row, on=1) for c, row in enumerate(checks.tolist())]
        net = cb.BayesNet(nodes + gates, observed={gate.name: False for gate in gates})
        engine = cb.LoopyBP(net, tolerance=1e-3, max_iterations=50)

        def with_ours(engine: cb.Engine = engine, ones: np.ndarray = ones) -> int:
            weights = dict(enumerate(np.stack([1 - ones.T, ones.T], axis=-1)))
            batch = engine.infer_batch(pandas.DataFrame(), weights, targets=list(weights), threads=1)
            return int(np.any([frame.to_numpy()[:, 1] > 0.5 for frame in batch.values()], axis=0).sum())

        (theirs, their_wrong), (ours, wrong) = spent(with_ldpc), spent(with_ours, 2)
        print_row(
            bits, degree, sigma, 1e3 * theirs / words, their_wrong, 1e3 * ours / words, wrong, theirs / ours
        )


def images() -> None:
    """A Potts model on a noisy image, from arrays to marginals. PGMax gets twice as many of its flooding
    iterations as we take sweeps, which is the same number of passes over the image."""
    os.environ["XLA_FLAGS"] = "--xla_cpu_use_thunk_runtime=false"
    from pgmax import fgraph, fgroup, infer, vgroup

    side, states, rng = 200, 16, np.random.default_rng(0)
    cells = np.arange(side**2).reshape(side, side)
    edges = np.concatenate([np.stack([c[:-1].ravel(), c[1:].ravel()], axis=1) for c in (cells, cells.T)])
    image = (cells // side // 50 * 4 + cells % side // 50).ravel()
    unary = -((rng.normal(image, 1)[:, None] - np.arange(states)) ** 2) / 2
    potts = np.eye(states)

    def build() -> cb.Model:
        return cb.MarkovNetwork.pairwise(unary, edges, potts, log=True)

    def with_pgmax() -> np.ndarray:
        variables = vgroup.NDVarArray(num_states=states, shape=(side**2,))
        graph = fgraph.FactorGraph(variable_groups=variables)
        linked = [[variables[a], variables[b]] for a, b in edges.tolist()]
        graph.add_factors(
            fgroup.PairwiseFactorGroup(variables_for_factors=linked, log_potential_matrix=potts)
        )
        bp = infer.build_inferer(graph.bp_state, backend="bp")
        arrays = bp.run(bp.init(evidence_updates={variables: unary}), 2 * post.iterations, 0.0, 1.0)
        return np.asarray(infer.get_marginals(bp.get_beliefs(arrays))[variables])

    cb.LoopyBP(cb.MarkovNetwork.pairwise(unary[:300], edges[:9], potts, log=True)).infer()
    building = spent(build, 3)[0]
    ours, post = spent(lambda: cb.LoopyBP(build(), tolerance=1e-3).infer(), 2)
    print_header("Building", "Ours", "Sweeps", "PGMax", "Ratio", "Mean difference")
    theirs, found = spent(with_pgmax)
    gap = float(np.abs(found.ravel() - post.values_by_state).mean())
    print_row(building, ours, post.iterations, theirs, theirs / ours, gap)


def predicting() -> None:
    from cliquebp.pgmpy import VariableElimination, predict

    net = load("alarm")
    model, frame = cb.to_pgmpy(net), cb.JunctionTree(net).sample(500).iloc[:, 3:].astype(object)
    theirs, slow = spent(lambda: model.predict(frame, algo=VariableElimination, n_jobs=1))
    ours, fast = spent(lambda: predict(model, frame), 2)
    print_header("model.predict with our class", "predict", "Ratio", "Equal cells")
    print_row(
        theirs, ours, round(theirs / ours), float((slow[fast.columns] == fast.astype(object)).mean(axis=None))
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    config.set_show_progress(False)
    logging.disable(logging.WARNING)
    for section in learning, sampling, decoding, images, predicting:
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            section()
