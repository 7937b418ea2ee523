"""Each model's batch job on simulated data. Given a batch size and a device, a job returns the call to time."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import genofactor as gf
from genofactor.simulate.cgh import simulate_cgh
from genofactor.simulate.clones import BASE_CLONE_LENGTH, simulate_clones
from genofactor.simulate.loh import simulate_loh

Call = Callable[[], Any]
DEPTH, PURITY, COVERAGE = 60, 0.6, 10


def normal(*shape: int, device: str, dtype: torch.dtype = torch.float64) -> Tensor:
    """The same draws on every device."""
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape))).to(device)


@cache
def genotype_pair(sites: int) -> Any:
    return gf.Pair(simulate_loh(sites).table)


@cache
def counted_pair(sites: int) -> Any:
    """Read counts of an impure tumour that has deleted the simulated regions."""
    simulated, rng = simulate_loh(sites), np.random.default_rng(0)
    germline = rng.binomial(2, 0.5, sites)
    lost = PURITY * simulated.loh
    copies = {"normal": (germline, 2), "tumor": (germline - lost * rng.binomial(1, germline / 2), 2 - lost)}
    columns = {}
    for sample, (alternative, total) in copies.items():
        columns[f"{sample}_ref"] = rng.poisson(DEPTH / 2 * np.maximum(total - alternative, 0))
        columns[f"{sample}_alt"] = rng.poisson(DEPTH / 2 * alternative)
    return gf.Pair(pd.concat([simulated.table[["chrom", "pos"]], pd.DataFrame(columns)], axis=1))


def grid(side: int, rows: int, device: str) -> Any:
    """An Ising grid over the variables ``x``, with its own field in each row of the batch."""
    graph, cells = gf.FactorGraph(), torch.arange(side * side).view(side, side)
    x = graph.variables("x", side * side, states=2)
    graph.add("field", normal(rows, side * side, 2, device=device), x)
    coupling = 0.3 * normal(2, 2, device=device)
    graph.add("across", coupling, x[cells[:, :-1]], x[cells[:, 1:]])
    graph.add("down", coupling, x[cells[:-1]], x[cells[1:]])
    return graph


def genotype_loh(pairs: int, device: str, *, sites: int = 500_000) -> Call:
    return partial(gf.call_loh, [genotype_pair(sites)] * pairs, device=device)


def allelic_loh(pairs: int, device: str, *, sites: int = 100_000) -> Call:
    return partial(gf.call_loh, [counted_pair(sites)] * pairs, device=device)


def svm_path(cells: int, device: str, *, probes: int = 3000, **options: Any) -> Call:
    cohort = simulate_cgh(probes=probes)
    settings = {"loss": "logistic", "form": "penalty", "chromosomes": cohort.probes.chrom, "device": device}
    strengths = [(l1, l1) for l1 in np.geomspace(1, 0.1, cells)]
    return partial(gf.FusedSVM(**settings | options).path, cohort.values, cohort.labels.outcome, strengths)


def overlap_pairs(clones: int, device: str, *, probes: int = 500) -> Call:
    library = simulate_clones(clones * BASE_CLONE_LENGTH // COVERAGE, coverage=COVERAGE, probes=probes)
    return lambda: gf.OverlapModel(BASE_CLONE_LENGTH, device=device).fit(library.fingerprints).pairs()


def grid_marginals(rows: int, device: str, *, side: int, **options: Any) -> Call:
    graph = grid(side, rows, device)
    return lambda: gf.infer(graph, **options).marginals("x")


def crf_batch(rows: int, sites: int, states: int, device: str) -> tuple[Tensor, Tensor]:
    """Single-precision emissions, and labels."""
    emissions = normal(rows, sites, states, device=device, dtype=torch.float32).requires_grad_()
    return emissions, normal(rows, sites, states, 1, device=device)[..., 0].argmax(-1)


def crf_step(rows: int, device: str, *, sites: int = 512, states: int = 16) -> Call:
    torch.manual_seed(0)
    crf, (emissions, labels) = gf.CRF(states).to(device), crf_batch(rows, sites, states, device)
    return lambda: torch.autograd.grad(crf.log_likelihood(emissions, labels).sum(), [emissions, *crf.parameters()])
