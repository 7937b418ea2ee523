"""The noise of a tumour's alleles, by maximum likelihood."""

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from genofactor.factors.alleles import Alleles, Noise, allele_emission
from genofactor.models.loh.allelic.signals import Parameter, thin

MOST_SITES = 6000  # a handful of parameters needs no more
MOST_STEPS = 12
# These are fitted as they are, in the given unit, and the others as logarithms, so that a step of 1 is alike for all.
LINEAR_UNITS = {"low": 0.02, "high": 0.02, "bias": 0.05, "carry_over": 0.5}


def starting_noise(parameters: dict[str, Parameter], like: Tensor) -> Noise:
    return {name: like.new_tensor(parameter.start) for name, parameter in parameters.items()}


@ThreadpoolController().wrap(limits=1, user_api="blas")  # SciPy's idle threads would spin against torch's
@torch.inference_mode(False)
@torch.enable_grad()
def fit_noise(alleles: Alleles, imbalance: Tensor, parameters: dict[str, Parameter], previous: Noise) -> Noise:
    """The likeliest noise, given ``(n,)`` imbalances. A unit normal prior holds a small input near the start."""
    thinned = thin(imbalance, MOST_SITES)
    alleles, imbalance = alleles[thinned].double(), imbalance[None, thinned].double()
    start, least, most, current = np.array(
        [
            [_to_free(name, value) for value in (each.start, each.least, each.most, float(previous[name]))]
            for name, each in parameters.items()
        ]
    ).T

    def as_noise(free: Tensor) -> Noise:
        named = zip(parameters, free, strict=True)
        return {name: value * LINEAR_UNITS[name] if name in LINEAR_UNITS else value.exp() for name, value in named}

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        free = imbalance.new_tensor(values).requires_grad_()
        prior = (free - imbalance.new_tensor(start)).square().sum() / 2
        mean = (prior - allele_emission(alleles, imbalance, as_noise(free)).sum()) / imbalance.numel()
        return mean.item(), torch.autograd.grad(mean, free)[0].cpu().numpy()

    options = {"maxiter": MOST_STEPS, "ftol": 1e-5}
    best = minimize(cost, current, jac=True, method="L-BFGS-B", bounds=np.column_stack([least, most]), options=options)
    return as_noise(imbalance.new_tensor(best.x).float())


def _to_free(name: str, value: float) -> float:
    return value / LINEAR_UNITS[name] if name in LINEAR_UNITS else np.log(value)
