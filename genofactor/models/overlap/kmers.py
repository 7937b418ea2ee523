"""Fingerprints from sequence: which probes occur in which clones, on either strand."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genofactor.errors import InputError

LONGEST_PROBE = 31  # bases; two bits each must fit a signed 64-bit code
_BASE_CODES = np.full(256, -1, np.int8)
_BASE_CODES[list(b"ACGTUacgtu")] = [0, 1, 2, 3, 3] * 2


def kmer_codes(sequence: bytes, k: int) -> np.ndarray:
    """A code for the k-mer at each position, the same for its reverse complement; −1 where a base is unknown."""
    bases = _BASE_CODES[np.frombuffer(sequence, np.uint8)].astype(np.int32 if k < 16 else np.int64)
    count = max(len(bases) - k + 1, 0)
    forward, backward = np.zeros((2, count), bases.dtype)
    for offset in range(k):
        window = bases[offset : offset + count]
        forward |= window << 2 * (k - 1 - offset)  # an unknown base sets the sign bit
        backward |= (3 - window) << 2 * offset
    return np.where(forward < 0, -1, np.minimum(forward, backward))


class ProbeSet:
    """Oligonucleotide probes, of any mix of lengths. A probe and its reverse complement are one probe.

    Attributes:
        sequences: The distinct probes, in the order given.
    """

    def __init__(self, probes: Sequence[str]) -> None:
        distinct: dict[tuple[int, int], str] = {}
        for probe in probes:
            if not 0 < len(probe) <= LONGEST_PROBE or (code := kmer_codes(probe.encode(), len(probe))[0]) < 0:
                raise InputError(f"the probe {probe[:40]!r} is not 1 to {LONGEST_PROBE} of the bases A, C, G and T")
            distinct.setdefault((len(probe), code), probe)
        if not distinct:
            raise InputError("there are no probes")
        self.sequences = list(distinct.values())
        lengths, codes = np.array(list(distinct)).T
        self._by_length = {int(k): (np.flatnonzero(lengths == k), pd.Index(codes[lengths == k])) for k in set(lengths)}

    def sites(self, sequence: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The start of each site in a sequence, and its probe's index."""
        starts, probes = [], []
        for k, (indices, codes) in self._by_length.items():
            found = codes.get_indexer(kmer_codes(sequence, k).astype(np.int64))
            starts.append(np.flatnonzero(found >= 0))
            probes.append(indices[found[starts[-1]]])
        return np.concatenate(starts), np.concatenate(probes)

    def fingerprint(self, sequence: bytes) -> np.ndarray:
        """``(probes,)`` int8: 1 for each probe that has a site in the sequence."""
        return np.bincount(self.sites(sequence)[1], minlength=len(self.sequences)).clip(max=1).astype(np.int8)
