"""Passing messages until they settle. Every message is renewed at once in each iteration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from genofactor.inference.loopy.field import Field, Messages
from genofactor.inference.loopy.kernel import propagate_pairs
from genofactor.inference.semirings import MAX, Semiring

CHECK_EVERY = 20  # iterations; a check makes the host wait for the device
SAFE_NATS = {torch.float32: 65.0, torch.float64: 650.0}  # ratios that a float holds at full precision


@dataclass(frozen=True)
class Schedule:
    iterations: int
    damping: float
    tolerance: float


@dataclass(frozen=True)
class Run:
    """Where the passing of messages ended.

    Attributes:
        messages: The last ones.
        converged: ``(rows,)`` whether the last iteration moved none of them by more than the tolerance.
        iterations: The most that any row took.
    """

    messages: Messages
    converged: Tensor
    iterations: int


def propagate(field: Field, semiring: Semiring, schedule: Schedule) -> Run:
    """The plain version: logarithms, any factors, any device, differentiable."""
    rows = len(field.unary)
    messages = [[field.unary.new_zeros(rows, *slots.shape) for slots in bundle.slots] for bundle in field.bundles]
    for iteration in range(1, schedule.iterations + 1):
        beliefs, earlier = field.beliefs(messages), messages
        messages = [
            [_damped(new, old, schedule) for new, old in zip(bundle.send(beliefs, sent, semiring), sent, strict=True)]
            for bundle, sent in zip(field.bundles, earlier, strict=True)
        ]
        if iteration % CHECK_EVERY == 0 or iteration == schedule.iterations:
            converged = field.unary.new_ones(rows, dtype=torch.bool)
            for sent, before in zip(messages, earlier, strict=True):
                for new, old in zip(sent, before, strict=True):
                    converged &= torch.isclose(new, old, schedule.tolerance, schedule.tolerance).flatten(1).all(1)
            if schedule.tolerance and converged.all():
                break
    return Run(messages, converged, iteration)


def propagate_compiled(field: Field, semiring: Semiring, schedule: Schedule) -> Run | None:
    """The same on the CPU kernel, or None for a field that it does not take.

    It takes pairs of variables that all have as many states, with tables even enough that no product underflows.
    """
    if len(field.bundles) != 1 or not len(field.unary):
        return None
    (bundle,), states = field.bundles, len(field.bundles[0].slots[0])
    if torch.is_grad_enabled() and (field.unary.requires_grad or bundle.table.requires_grad):
        return None
    if bundle.table.shape[1:-1] != (states, states) or field.state_counts != {states}:
        return None
    ends = torch.stack([slots[0] for slots in bundle.slots]) // states
    unary = field.unary.unflatten(1, (-1, states)).mT.contiguous()
    unary, table = unary - unary.amax(1, keepdim=True), bundle.table - bundle.table.amax((1, 2), keepdim=True)
    spread = -table.amin((0, 1, 2))
    nats = spread.new_zeros(unary.shape[2]).index_add_(0, ends.flatten(), spread.repeat(2)).max()
    dtype = unary.dtype if nats < SAFE_NATS[unary.dtype] else torch.float64
    if not nats < SAFE_NATS[dtype] or unary.isnan().any():
        return None
    unary, table = unary.to(dtype).exp(), table.to(dtype).exp().expand(len(unary), -1, -1, -1)
    messages = unary.new_ones(len(unary), 2, states, ends.shape[1])
    options = semiring is MAX, schedule.iterations, float(schedule.damping), float(schedule.tolerance)

    def run(row: int) -> tuple[int, bool]:
        return propagate_pairs(unary[row].numpy(), table[row].numpy(), ends.numpy(), messages[row].numpy(), *options)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        iterations, converged = zip(*pool.map(run, range(len(unary))), strict=True)
    return Run([list(messages.log().to(field.unary.dtype).unbind(1))], torch.tensor(converged), max(iterations))


def _damped(new: Tensor, old: Tensor, schedule: Schedule) -> Tensor:
    return (1 - schedule.damping) * new + schedule.damping * old if schedule.damping else new
