"""The HRD-LOH count of Abkevich et al. (2012), one of the three parts of the HRD score."""

import pandas as pd

from genofactor.genome import chromosome_keys

MIN_LENGTH = 15_000_000  # base pairs
# Base pairs, as in the smoothing of the score's count of large-scale transitions. Without it, a few mismapped SNPs
# would turn a whole lost chromosome into two regions.
MIN_BREAK = 3_000_000


def hrd_loh(segments: pd.DataFrame) -> int:
    """How many LOH regions on the autosomes are longer than 15 Mb but short of a whole chromosome.

    A region runs on across changes of copy number, unknown stretches such as a centromere, and brief retention.
    """
    brief = (segments["loh"] == 0) & (segments["end"] - segments["start"] + 1 < MIN_BREAK)
    known = segments[(segments["state"] != "unknown") & ~brief]
    chromosomes = dict(list(known.groupby("chrom", observed=True)))
    count = 0
    for key, rows in zip(chromosome_keys(chromosomes), chromosomes.values(), strict=True):
        lost = rows["loh"].astype(bool)
        if key.isdigit() and not lost.all():
            regions = rows[lost].groupby((~lost).cumsum())
            count += int((regions["end"].max() - regions["start"].min() + 1 > MIN_LENGTH).sum())
    return count
