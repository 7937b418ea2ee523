"""Gradients through engines that autograd cannot see into."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from genofactor.inference.chain import scan
from genofactor.inference.chain.expectations import log_partition_and_slopes
from genofactor.inference.chain.layout import Chains, Engine

Query = Callable[[Engine, Chains], Tensor]


def log_partition(engine: Engine, chains: Chains) -> Tensor:
    """``(rows,)`` log Z, whose gradient is the engine's own marginals."""
    if not _needs_gradient(chains):
        return engine.log_partition(chains)
    return _LogPartition.apply(engine, chains, *chains.tensors)


def attach(value: Tensor, query: Query, chains: Chains) -> Tensor:
    """Make an engine's answer to a query differentiable. Only a backward pass pays: it reruns the query in torch."""
    return _Rerun.apply(lambda: value, query, chains, *chains.tensors) if _needs_gradient(chains) else value


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, engine: Engine, chains: Chains, *tensors: Tensor) -> Tensor:
        total, ctx.slopes = log_partition_and_slopes(engine, chains, transition=any(ctx.needs_input_grad[4:]))
        ctx.chains = chains
        ctx.save_for_backward(*tensors)
        return total

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # a second derivative is wanted
            return None, None, *_through_torch(ctx, lambda engine, chains: engine.log_partition(chains), upstream)
        gradients = [
            _weighted(slope, upstream, tensor) if needed else None
            for slope, tensor, needed in zip(ctx.slopes, ctx.saved_tensors, ctx.needs_input_grad[2:], strict=True)
        ]
        return None, None, *gradients


class _Rerun(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Callable[[], Tensor], query: Query, chains: Chains, *tensors: Tensor) -> Tensor:
        ctx.query, ctx.chains = query, chains
        ctx.save_for_backward(*tensors)
        return value().detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, *_through_torch(ctx, ctx.query, upstream)


def _weighted(slope: Tensor, upstream: Tensor, tensor: Tensor) -> Tensor:
    """Each row's slope times its upstream gradient, summed wherever the tensor is shared."""
    if len(tensor) < len(slope):
        return torch.tensordot(upstream, slope, 1)[None].sum_to_size(tensor.shape)
    weights = upstream.to(tensor.dtype).view(-1, *[1] * (slope.ndim - 1))
    return slope.to(tensor.dtype, copy=True).mul_(weights).sum_to_size(tensor.shape)


def _through_torch(ctx: Any, query: Query, upstream: Tensor) -> list[Tensor | None]:
    keep_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        tensors = [tensor.view_as(tensor) for tensor in ctx.saved_tensors]
        answer = query(scan, ctx.chains.with_tensors(*tensors))
    needed = [tensor for tensor in tensors if tensor.requires_grad]
    gradients = iter(torch.autograd.grad(answer, needed, upstream, create_graph=keep_graph, allow_unused=True))
    return [next(gradients) if tensor.requires_grad else None for tensor in tensors]


def _needs_gradient(chains: Chains) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in chains.tensors)
