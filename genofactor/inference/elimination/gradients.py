"""Sweeps as autograd functions. The gradient of log Z is the marginals, so nothing of a sweep is kept for it."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from genofactor.inference.elimination.problem import Problem, split
from genofactor.inference.semirings import SUM

BLOCK_ENTRIES = 2**22  # marginals of all leaves that are held at once


class LogPartition(torch.autograd.Function):
    """``(rows,)`` log Z as a function of ``problem.source``."""

    @staticmethod
    def forward(ctx: Any, source: Tensor, problem: Problem) -> Tensor:
        ctx.problem = problem
        return torch.cat(problem.sweeps(SUM, lambda sweep, _: sweep.totals))

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None]:
        gradient = torch.zeros_like(ctx.problem.source)
        for rows, addresses, beliefs in all_beliefs(ctx.problem):
            gradient.index_add_(0, addresses.flatten(), (beliefs * weights[rows.start : rows.stop]).flatten())
        return gradient, None


class Beliefs(torch.autograd.Function):
    """``(entries, rows)`` marginals of the first leaves, as a function of ``problem.source``."""

    @staticmethod
    def forward(ctx: Any, source: Tensor, problem: Problem, leaves: int, rows: range) -> Tensor:
        ctx.problem, ctx.rows = problem, rows
        return torch.cat(problem.sweeps(SUM, lambda sweep, _: sweep.beliefs(), marginals=leaves, rows=rows), 1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None, None, None]:
        """The Jacobian is log Z's Hessian, which is symmetric: the product is a derivative along ``weights``."""
        problem, gradient = ctx.problem, torch.zeros_like(ctx.problem.source)
        leaves = problem.network.leaves
        for rows in problem.blocks(leaves, ctx.rows):
            direction = weights.narrow(1, rows.start - ctx.rows.start, len(rows))
            change = problem.staged(SUM, leaves, rows).belief_change(direction)
            gradient.index_add_(0, problem.addresses(rows)[:-1].flatten(), change.flatten())
        return gradient, None, None, None


def all_beliefs(problem: Problem) -> Iterator[tuple[range, Tensor, Tensor]]:
    """Blocks of rows, each with the ``(entries, rows)`` addresses and marginals of all variables and factors."""
    network = problem.network
    for rows in split(range(problem.rows), max(1, BLOCK_ENTRIES // int(network.first_entry[-1]))):
        yield rows, problem.addresses(rows)[:-1], Beliefs.apply(problem.source, problem, network.leaves, rows)
