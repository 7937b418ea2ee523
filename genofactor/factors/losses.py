"""Losses of a classifier. A definition maps margins ``y·f(x)``, of any shape, to a loss for each.

Any convex, non-negative torch function will do: the solvers find its slope and curvature by autograd.
"""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

Loss: TypeAlias = Callable[[Tensor], Tensor]


def hinge(margins: Tensor) -> Tensor:
    """``max(0, 1 − m)``, the loss of the SVM."""
    return torch.relu(1 - margins)


def squared_hinge(margins: Tensor) -> Tensor:
    """``max(0, 1 − m)²``."""
    return hinge(margins).square()


def logistic(margins: Tensor) -> Tensor:
    """``log(1 + exp(−m))``."""
    return torch.nn.functional.softplus(-margins)


LOSSES: dict[str, Loss] = {"hinge": hinge, "squared_hinge": squared_hinge, "logistic": logistic}
