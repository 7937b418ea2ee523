"""Where a classifier's features lie on the genome."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genofactor.errors import InputError
from genofactor.genome import run_starts

SAME_WEIGHT = 1e-9  # of the largest weight: a smaller step is rounding, not the edge of a region


@dataclass(frozen=True, eq=False)
class Layout:
    """Features in the order that the solvers need: by chromosome and position, then the unfused ones.

    Attributes:
        order: ``(p,)`` the user's column at each place. The other fields are in this order.
        chains: ``(p,)`` ascending codes. A chromosome is one chain, and so is each unfused feature.
        names: The chromosome of each of the first chains.
        spans: ``(p, 2)`` start and end; column numbers where positions are unknown.
    """

    order: np.ndarray
    chains: np.ndarray
    names: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, count: int, chromosomes: ArrayLike | None, positions: ArrayLike | None) -> "Layout":
        chains, names = pd.factorize(pd.Series(np.ones(count, int) if chromosomes is None else chromosomes))
        given = np.arange(count) if positions is None else np.asarray(positions, dtype=float)
        for name, values in (("chromosomes", chains), ("positions", given)):
            if len(values) != count:
                raise InputError(f"{name} has {len(values)} entries, but X has {count} features; give one for each")
        unfused, spans = chains < 0, given.reshape(count, -1)[:, [0, -1]]
        if np.isnan(spans[~unfused]).any():
            raise InputError("a probe has a chromosome but no position; drop it, or give it no chromosome")
        spans = np.where(unfused[:, None], np.arange(count)[:, None], spans).astype(np.int64)
        chains = np.where(unfused, len(names) + np.cumsum(unfused) - 1, chains)
        order = np.lexsort((spans.sum(1), chains))
        return cls(order, chains[order], np.asarray(names), spans[order])

    @cached_property
    def bounds(self) -> np.ndarray:
        """The first place of each chain, then p."""
        return np.append(run_starts(self.chains), len(self.chains))

    @property
    def probes(self) -> int:
        """How many features lie on a chromosome."""
        return int(self.bounds[len(self.names)])

    def arrange(self, features: np.ndarray) -> np.ndarray:
        """``(n, p)`` features in this order, copied only if they are not."""
        return features if (np.diff(self.order) == 1).all() else features.take(self.order, axis=1)

    def restore(self, coef: np.ndarray) -> np.ndarray:
        """``(..., p)`` weights back in the user's order."""
        return coef[..., np.argsort(self.order)]

    def regions(self, coef: np.ndarray) -> pd.DataFrame:
        """``chrom start end weight probes`` for each run of one non-zero weight, heaviest first.

        ``weight`` is summed over the run: what a change of 1 across the region adds to the score.
        """
        w = coef[self.order]
        rounding = SAME_WEIGHT * np.abs(w).max()
        first = run_starts(self.chains, np.cumsum(np.abs(np.diff(w, prepend=0)) > rounding))
        names = np.array([*self.names.tolist(), None])
        regions = pd.DataFrame(
            {
                "chrom": names[self.chains[first].clip(max=len(self.names))],
                "start": np.minimum.reduceat(self.spans[:, 0], first),
                "end": np.maximum.reduceat(self.spans[:, 1], first),
                "weight": np.add.reduceat(w, first),
                "probes": np.diff(first, append=len(w)),
            }
        )[np.abs(w[first]) > rounding]
        return regions.sort_values("weight", key=np.abs, ascending=False, kind="stable", ignore_index=True)
