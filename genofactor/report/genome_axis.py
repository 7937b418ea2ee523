"""Chromosomes laid end to end along a plot's x axis."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from genofactor.report.page import GREY

MEGABASE = 1e6
MIN_LABELLED = 0.011  # share of the axis; a shorter chromosome has no room for its name


class GenomeAxis:
    """Built from sites or segments in genome order: ``chrom`` is categorical, and ``end`` how far each reaches."""

    def __init__(self, chrom: pd.Series, end: pd.Series) -> None:
        self.lengths = end.groupby(chrom, observed=True).max().clip(lower=1) / MEGABASE
        self.offsets = self.lengths.cumsum() - self.lengths

    def place(self, chrom: pd.Series, pos: ArrayLike) -> np.ndarray:
        """Megabases from the start of the genome."""
        return self.offsets.to_numpy()[self.lengths.index.get_indexer(chrom)] + np.asarray(pos) / MEGABASE

    def draw(self, panels: list[Axes]) -> None:
        """Rule the chromosomes off in panels that share their x axis, and name them below the last."""
        total = self.lengths.sum()
        panels[-1].set_xlim(0, total)
        if len(self.lengths) == 1:
            panels[-1].set_xlabel(f"chromosome {self.lengths.index[0]} (Mb)")
            return
        wide = (self.lengths >= MIN_LABELLED * total).to_numpy()
        for panel in panels:
            rules = self.offsets[(self.lengths >= total / 1000).to_numpy()].iloc[1:]
            panel.vlines(rules, 0, 1, transform=panel.get_xaxis_transform(), color=GREY, linewidth=0.4)
        panels[-1].set_xticks([])
        for name, middle in (self.offsets + self.lengths / 2)[wide].items():  # texts draw far faster than ticks
            place = panels[-1].get_xaxis_transform()
            panels[-1].annotate(
                str(name).removeprefix("chr"),
                (middle, 0),
                (0, -4),
                place,
                "offset points",
                ha="center",
                va="top",
                size=7.5,
            )
