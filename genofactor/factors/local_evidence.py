"""Local evidence: what a site's neighbourhood, and not the site alone, says about its state."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

from genofactor.errors import InputError

PAPER_WINDOW = 5  # SNPs; the CRP paper's K


def best_window(log_emission: Tensor, lengths: Tensor, *, size: int = PAPER_WINDOW) -> Tensor:
    """For each site and state, the best summed emission among the windows of ``size`` sites that hold the site.

    Only full windows inside one chromosome count, since a short one would always win. A chromosome with fewer
    sites is its own window.

    Args:
        log_emission: ``(..., T, S)`` log-likelihoods.
        lengths: ``(chromosomes,)`` sites on each.
        size: The paper's K.
    """
    if size < 1:
        raise InputError(f"the window must hold at least one site, not {size}")
    if size == 1:
        return log_emission
    sites, ends = log_emission.shape[-2], lengths.cumsum(0)

    def shifts(table: Tensor) -> list[Tensor]:
        return [table[..., shift : shift + sites, :] for shift in range(size)]

    # Window w ends at site w, so site t lies in windows t to t + size - 1.
    sums = pad(reduce(torch.add, shifts(pad(log_emission, (0, 0, size - 1, 0)))), (0, 0, 0, size - 1), value=-torch.inf)
    too_early = (ends - lengths)[:, None] + torch.arange(size - 1, device=lengths.device)
    evidence = reduce(torch.maximum, shifts(sums.index_fill_(-2, too_early.flatten(), -torch.inf)))

    if (short := lengths < size).any():
        inside = short.repeat_interleave(lengths).nonzero()[:, 0]
        chromosome = torch.repeat_interleave(lengths[short])
        own = log_emission[..., inside, :]
        evidence = evidence.index_copy(
            -2, inside, torch.zeros_like(own).index_add(-2, chromosome, own)[..., chromosome, :]
        )
    return evidence
