"""The CPU engine: runs the numba kernels on the tensors' own memory, with chains shared out among threads."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genofactor.factors.transitions import Jump
from genofactor.inference.chain import kernels
from genofactor.inference.chain.layout import BestPath, Chains, Marginals, Messages
from genofactor.inference.semirings import MAX, SUM, Semiring

MOST_STATES = 256  # a pointer is one byte
POTENTIALS_PER_THREAD = 50_000  # below this, starting a thread costs more than it saves


def log_partition(chains: Chains) -> Tensor:
    return _run(kernels.totals, SUM, chains, _spans(chains))


def messages(chains: Chains, semiring: Semiring, *, reverse: bool = False) -> Messages:
    table = _by_site(chains)
    total = _run(kernels.messages, semiring, chains, _spans(chains), reverse, table)
    return Messages(torch.from_numpy(table), total)


def marginals(chains: Chains, *, counts: bool = False) -> Marginals:
    rows, _, states = chains.shape
    spans, pairs = _spans(chains), chains.transition.shape[1]
    sites = _by_site(chains)
    counted = (
        torch.zeros(len(spans) if pairs == 1 else rows, pairs, states, states, dtype=torch.float64) if counts else None
    )
    total = _run(kernels.marginals, SUM, chains, spans, sites, None if counted is None else counted.numpy())
    if counted is not None and pairs == 1 and not np.array_equal(spans[:, 0], np.arange(rows)):
        counted = counted.new_zeros(rows, 1, states, states).index_add_(0, torch.from_numpy(spans[:, 0]), counted)
    return Marginals(torch.from_numpy(sites), counted, total)


def best_path(chains: Chains) -> BestPath:
    path = np.empty(chains.shape[:2], np.int64)
    total = _run(kernels.best_paths, MAX, chains, _spans(chains), np.empty(chains.shape, np.uint8), path)
    return BestPath(torch.from_numpy(path), total)


def trace(chains: Chains, beliefs: Tensor) -> Tensor:
    filled = np.tile(chains.filled, len(beliefs))
    tiled = Chains(beliefs.flatten(0, 1), chains.start, chains.transition, chains.lengths, filled)
    paths = np.zeros(beliefs.shape[:-1], np.int64)
    scratch = np.empty(tiled.shape, np.uint8)
    _run(kernels.traces, MAX, tiled, _spans(tiled), scratch, paths.reshape(tiled.shape[:2]))
    return torch.from_numpy(paths)


def _by_site(chains: Chains) -> np.ndarray:
    # numpy asks for huge pages, so filling its arrays takes far fewer page faults than filling torch's.
    return np.zeros(chains.shape) if chains.ragged else np.empty(chains.shape)


def _spans(chains: Chains) -> np.ndarray:
    """``(chains in all rows, 4)``: the row, first site, first pair and length of each that is not all padding."""
    firsts = chains.lengths.cumsum() - chains.lengths
    lengths = np.minimum(chains.filled[:, None] - firsts, chains.lengths)
    row, chain = np.nonzero(lengths > 0)
    return np.column_stack([row, firsts[chain], firsts[chain] - chain, lengths[row, chain]])


def _run(kernel: Any, semiring: Semiring, chains: Chains, spans: np.ndarray, *outputs: Any) -> Tensor:
    """Run a kernel on every chain and return each row's total. Sums that would lose digits are redone on logs."""
    rows, _, states = chains.shape
    total, chosen = np.zeros(len(spans)), np.arange(len(spans))
    for ring in [kernels.MaxPlus()] if semiring is MAX else [kernels.Scaled(), kernels.LogSum()]:
        inputs = (_array(chains.unary), _array(chains.start.double()), _transition(chains, ring))
        work = (spans[chosen, 3] * states).cumsum()
        _in_threads(lambda part: kernel(ring, (0,) * states, inputs, spans, part, total, *outputs), chosen, work)  # noqa: B023
        chosen = np.flatnonzero(np.isnan(total))
        if not len(chosen):
            break
    return torch.from_numpy(np.bincount(spans[:, 0], total, rows).astype(np.float64))


def _in_threads(task: Any, chosen: np.ndarray, cumulative_work: np.ndarray) -> None:
    work = cumulative_work[-1] if len(chosen) else 0
    threads = min(torch.get_num_threads(), len(chosen), work // POTENTIALS_PER_THREAD)
    if threads < 2:
        task(chosen)
        return
    middles = cumulative_work - np.diff(cumulative_work, prepend=0) / 2
    own, *others = np.split(chosen, np.searchsorted(middles, work * np.arange(1, threads) / threads))
    with ThreadPoolExecutor(len(others)) as pool:
        running = pool.map(task, others)
        task(own)
        list(running)


def _transition(chains: Chains, ring: Any) -> Any:
    transition = chains.transition
    if isinstance(transition, Jump):
        rows, pairs = transition.shape[0], int((chains.lengths - 1).sum())
        redraw, prior = transition.redraw.double(), transition.prior.double()
        return kernels.Jumps(_array(redraw.expand(rows, pairs)), _array(prior.expand(rows, -1)))
    if transition.shape[1] != 1:
        return kernels.PerPair(_array(transition))
    table = transition.detach().double()
    if isinstance(ring, kernels.Scaled):
        table = table.where(table < kernels.LARGEST_TRANSITION, torch.nan).exp()
    return kernels.Shared(_array(table), _array(table.mT))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to(torch.promote_types(tensor.dtype, torch.float32)).contiguous().numpy()
