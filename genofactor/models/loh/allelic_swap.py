"""Swapped samples that genotype calls cannot reveal, because the tumour is too impure to change a call."""

from torch import Tensor

from genofactor.errors import InputError
from genofactor.models.loh.checks import OVERRIDE
from genofactor.pair import HET, Pair

BLOCK = 60  # heterozygous sites; the mean distance from one half is then known to a tenth
WIDER = 1.45  # times; four such errors
FEWEST_BLOCKS, LEAST_SHARE, LEAST_EXCESS = 3, 0.01, 3


def refuse_imbalanced_normal(pair: Pair) -> None:
    """Refuse a pair whose normal has stretches of allelic imbalance that its tumour lacks, and not the reverse."""
    normal, tumor = _distance(pair.normal_counts, pair.normal_baf), _distance(pair.tumor_counts, pair.tumor_baf)
    if normal is None or tumor is None:
        return
    used = ((pair.normal == HET) | (pair.tumor == HET)) & ~pair.sex_linked & ~(normal + tumor).isnan()
    if (blocks := int(used.sum()) // BLOCK) < FEWEST_BLOCKS:
        return
    normal, tumor = (values[used][: blocks * BLOCK].view(blocks, BLOCK).mean(1) for values in (normal, tumor))
    in_normal, in_tumor = _stands_out(normal, tumor), _stands_out(tumor, normal)
    if in_normal >= max(FEWEST_BLOCKS, LEAST_SHARE * blocks, LEAST_EXCESS * in_tumor):
        raise InputError(
            f"the tumour and the normal look swapped: the normal {pair.normal_name!r} has allelic imbalance that the "
            f"tumour {pair.tumor_name!r} lacks at {in_normal / blocks:.0%} of heterozygous sites, against "
            f"{in_tumor / blocks:.0%} the other way round. Exchange --tumor and --normal. {OVERRIDE}"
        )


def _distance(counts: Tensor | None, fraction: Tensor | None) -> Tensor | None:
    """``(T,)`` how far each site is from balance; for reads, in binomial standard deviations."""
    if counts is not None:
        return (counts[:, 0] - counts[:, 1]).abs() / counts.sum(1).sqrt()
    return None if fraction is None else (fraction - 0.5).abs()


def _stands_out(one: Tensor, other: Tensor) -> int:
    """Blocks wider than the sample's own quiet ones, and than the other sample's there, allowing for their noise."""
    quiet, other_quiet = one.quantile(0.15), other.quantile(0.15)
    wide = (one > WIDER * 1.1 * quiet) & (one > WIDER * other * (quiet / other_quiet).clamp(min=1))
    return int(wide.sum())
