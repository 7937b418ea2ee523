"""Chain inference through the public call, beside hmmlearn's C++ kernels and dynamax.

    python -m experiments.speed.chains [--dynamax PYTHON]

dynamax needs jax, so it runs under the Python of an environment of its own.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch
from hmmlearn import _hmmc

import genofactor as gf
from experiments.measuring import best_times, print_table

STATES = (2, 3, 4, 8, 16, 32)
QUERIES = ("map", "marginals")


def potentials(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).log_softmax(-1)


def ours(query: str, unary: torch.Tensor, transition: object, **options: object) -> Callable[[], torch.Tensor]:
    return lambda: getattr(gf.chain(unary, transition, **options), query)()


def hmmlearn(query: str, unary: torch.Tensor, transition: torch.Tensor) -> Callable[[], np.ndarray]:
    """Its bare kernels, in the faster of its two implementations, with no validation around them."""
    logs, table, start = unary.numpy(), transition.exp().numpy(), np.ones(unary.shape[1])

    def marginals() -> np.ndarray:
        likelihoods = np.exp(logs)
        _, forward, scaling = _hmmc.forward_scaling(start, table, likelihoods)
        forward *= _hmmc.backward_scaling(start, table, likelihoods, scaling)
        forward /= scaling[:, None]
        return forward

    return marginals if query == "marginals" else lambda: _hmmc.viterbi(start, table, logs)[1]


def beside_hmmlearn() -> Iterator[list[object]]:
    ratios: dict[str, list[float]] = {query: [] for query in QUERIES}
    for states in STATES:
        sites = 500_000 if states <= 8 else 100_000
        unary, transition = potentials(sites, states), potentials(states, states)
        row: list[object] = [states, f"{sites:,}"]
        for query in QUERIES:
            calls = {"ours": ours(query, unary, transition), "peer": hmmlearn(query, unary, transition)}
            np.testing.assert_allclose(calls["ours"](), calls["peer"](), atol=1e-9)
            times = best_times(calls, repeats=9)
            ratios[query].append(times["peer"] / times["ours"])
            row += [f"{times['ours'] * 1e3:.1f} / {times['peer'] * 1e3:.1f}", f"{ratios[query][-1]:.1f}x"]
        yield row
    yield ["geometric mean", "", *(cell for query in QUERIES for cell in ("", f"{geometric_mean(ratios[query]):.1f}x"))]


def beside_dynamax(python: str) -> Iterator[list[object]]:
    for states in STATES:
        sites = min(500_000, 32_000_000 // states**2)
        unary, transition = potentials(sites, states), potentials(sites - 1, states, states)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "input.npz"), unary=unary, transition=transition)
            script = Path(__file__).with_name("dynamax_peer.py")
            peer = json.loads(subprocess.run([python, script, folder], check=True, stdout=subprocess.PIPE).stdout)
            answers = dict(np.load(Path(folder, "output.npz")))
        calls = {query: ours(query, unary, transition) for query in QUERIES}
        times, row = best_times(calls), [states, f"{sites:,}"]
        for query in QUERIES:
            np.testing.assert_allclose(calls[query](), answers[query], atol=1e-8)
            row += [f"{times[query] * 1e3:.1f} / {peer[query] * 1e3:.1f}", f"{peer[query] / times[query]:.1f}x"]
        yield row


def on_two_cores() -> Iterator[list[object]]:
    def with_threads(threads: int, call: Callable[[], object]) -> Callable[[], object]:
        return lambda: (torch.set_num_threads(threads), call())

    for states in (2, 8, 32):
        unary, transition = potentials(16, 500_000 // states, states), potentials(states, states)
        row: list[object] = [states, f"16 × {unary.shape[1]:,}"]
        for query in QUERIES:
            call = ours(query, unary, transition)
            times = best_times({"one": with_threads(1, call), "two": with_threads(2, call)}, repeats=9)
            row += [f"{times['two'] * 1e3:.1f} / {times['one'] * 1e3:.1f}", f"{times['one'] / times['two']:.2f}x"]
        yield row
    torch.set_num_threads(1)


def other_costs() -> Iterator[list[object]]:
    def build(sites: int) -> None:
        graph = gf.FactorGraph()
        z = graph.variables("z", sites, states=2)
        graph.add("evidence", torch.zeros(1, 2).expand(sites, 2), z)
        graph.add("transition", torch.zeros(2, 2), *z.neighbours)

    unary, transition = potentials(500_000, 2), potentials(2, 2)
    calls = {f"building a graph of {sites:,} variables": lambda sites=sites: build(sites) for sites in (10, 10**7)}
    calls["marginals, T = 10, S = 2"] = ours("marginals", unary[:10], transition)
    for query in QUERIES:
        calls[f"{query}, T = 500,000, S = 2, torch engine"] = ours(query, unary, transition, engine="torch")
    return ([name, f"{seconds * 1e3:.2f}"] for name, seconds in best_times(calls, repeats=3).items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dynamax", metavar="PYTHON", help="the Python of an environment that has dynamax")
    dynamax = parser.parse_args().dynamax
    torch.set_num_threads(1)

    def header(ratio: str) -> list[str]:
        return ["S", "T", f"Viterbi ms, {ratio}", "gain", f"marginals ms, {ratio}", "gain"]

    print_table(header("ours / hmmlearn"), beside_hmmlearn())
    if dynamax:
        print_table(header("ours / dynamax"), beside_dynamax(dynamax))
    print_table(header("two threads / one"), on_two_cores())
    print_table(["", "ms"], other_costs())


if __name__ == "__main__":
    main()
