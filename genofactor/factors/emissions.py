"""What a pair of genotype calls says about retention and loss."""

import torch
from torch import Tensor

from genofactor.pair import Pair

STATES = ("ret", "loss")
RET, LOSS = range(2)
S1, S2, S3, S4, S5, S6, S7, S8, S9 = range(9)
NORMAL_ERROR = 0.02  # the CRP paper's e1, the genotyping error rate of the 500K array

# The paper's Table 2. Rows are the normal's call and columns the tumour's, each in the order none, AA, AB, BB.
_OBSERVATIONS = (S9, S7, S8, S7, S5, S1, S4, S1, S6, S2, S3, S2, S5, S1, S4, S1)


def call_pairs(pair: Pair) -> Tensor:
    """``(T,)`` both calls as one number: 4 × normal + tumour, each counted from 0 as none, AA, AB, BB."""
    return 4 * pair.normal + pair.tumor + 5


def observations(pair: Pair) -> Tensor:
    """``(T,)`` the paper's observation state at each site, ``S1`` to ``S9``."""
    return torch.tensor(_OBSERVATIONS, dtype=torch.int32, device=pair.tumor.device).index_select(
        0, call_pairs(pair).int()
    )


def observation_counts(pair: Pair) -> Tensor:
    """``(9,)`` how many sites show each observation state."""
    counts = call_pairs(pair).bincount(minlength=len(_OBSERVATIONS)).double()
    return counts.new_zeros(9).index_add(0, torch.tensor(_OBSERVATIONS, device=counts.device), counts)


def heterozygous_rate(counts: Tensor) -> Tensor:
    """The paper's h: the share of the normal's calls that are heterozygous."""
    return counts[[S2, S3, S6]].sum() / counts[:S7].sum().clamp(min=1)


def loss_rate(counts: Tensor) -> Tensor:
    """The paper's ρ: the share of informative sites that read as lost."""
    return counts[S2] / (counts[S2] + counts[S3]).clamp(min=1)


def table3(h: Tensor, e1: float | Tensor, e2: float | Tensor) -> Tensor:
    """The paper's Table 3: ``(9, 2)`` chances of each observation under retention and under loss.

    Args:
        h: The heterozygous rate.
        e1, e2: The chances that a homozygote is read as a heterozygote, or the reverse, in the normal and the tumour.
    """
    reads_hom = torch.stack([(1 - e1) * (1 - h), e1 * h])  # by germline: homozygous, heterozygous
    reads_het = torch.stack([e1 * (1 - h), (1 - e1) * h])
    germline = reads_hom + reads_het
    e2 = torch.as_tensor(e2, dtype=h.dtype, device=h.device)
    het = torch.stack([e2, e2, 1 - e2, e2]).view(2, 2)  # the tumour reads heterozygous, by germline and state
    hom, either = 1 - het, torch.ones_like(het)
    return torch.stack(
        [
            *(reads_hom @ hom, reads_het @ hom, reads_het @ het, reads_hom @ het),
            *(reads_hom @ either, reads_het @ either, germline @ hom, germline @ het, germline @ either),
        ]
    )


def genotype_emission(
    pair: Pair, *, normal_error: float | Tensor = NORMAL_ERROR, tumor_error: float | Tensor | None = None
) -> Tensor:
    """The paper's emission: ``(T, 2)`` log-likelihoods of each site's calls.

    Args:
        pair: The calls.
        normal_error: The paper's e1.
        tumor_error: The paper's e2; twice e1 unless given.
    """
    tumor_error = 2 * normal_error if tumor_error is None else tumor_error
    table = table3(heterozygous_rate(observation_counts(pair)), normal_error, tumor_error)
    return table.log().index_select(0, observations(pair))
