"""How often each part of the genome has LOH in a cohort."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genofactor.genome import ordered_chromosomes

BIN = 1_000_000  # base pairs


@dataclass(frozen=True)
class Recurrence:
    """``bins`` has ``chrom start end samples loh frequency``; ``shares`` is ``(samples, bins)``, NaN where unknown."""

    bins: pd.DataFrame
    shares: np.ndarray


def recurrence(samples: list[pd.DataFrame]) -> Recurrence:
    """From each sample's segments. It has LOH in a bin where that covers over half of what is known of the bin."""
    segments = pd.concat(samples, keys=range(len(samples)), names=["sample", None]).reset_index("sample")
    segments["chrom"] = ordered_chromosomes(segments["chrom"].astype(str))
    counts = (segments.groupby("chrom")["end"].max().clip(lower=1) - 1) // BIN + 1
    offsets = counts.cumsum() - counts
    start = np.concatenate([np.arange(count) * BIN + 1 for count in counts])
    bins = pd.DataFrame({"chrom": counts.index.repeat(counts), "start": start, "end": start + BIN - 1})

    known, lost = np.zeros((2, len(samples), len(bins)), dtype=np.float32)
    for segment in segments[segments["state"] != "unknown"].itertuples():
        touched = offsets[segment.chrom] + np.arange(max(segment.start - 1, 0) // BIN, (segment.end - 1) // BIN + 1)
        overlap = np.minimum(start[touched] + BIN - 1, segment.end) - np.maximum(start[touched], segment.start) + 1
        known[segment.sample, touched] += overlap
        lost[segment.sample, touched] += overlap * segment.loh
    shares = lost / np.where(known > 0, known, np.nan)
    bins = bins.assign(samples=(known > 0).sum(axis=0), loh=(shares > 0.5).sum(axis=0))
    return Recurrence(bins.assign(frequency=bins["loh"] / bins["samples"]), shares)
