"""Plots of one pair's LOH calls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from genofactor.genome import run_starts
from genofactor.models.loh.calls import LOHCalls
from genofactor.pair import HET, NO_CALL, Pair
from genofactor.report.genome_axis import MEGABASE, GenomeAxis
from genofactor.report.page import BLUE, GREY, INK, ORANGE, PALE, PURPLE, SKY, VERMILION, WIDTH, plot_style

MAX_POINTS = 30_000  # more only darken a plot, and slow it
WINDOWS = 6_000  # along the genome, for a track of means
MAX_CHROMOSOMES = 40  # rows of the plot by chromosome; the longest are shown

_STATE_COLOURS = {
    "retained": SKY,
    "unknown": PALE,
    "copy-neutral LOH": ORANGE,
    "gain with LOH": PURPLE,
    "homozygous deletion": INK,
}


@dataclass(frozen=True)
class Track:
    """Values to plot at some of the sites."""

    label: str
    rows: np.ndarray
    values: np.ndarray
    limits: tuple[float, float]


def tracks(pair: Pair, calls: LOHCalls) -> list[Track]:
    """The evidence that the input has: allele fractions or else calls, and depth."""
    found = [_allele_track(pair, calls)]
    if (logr := _log_ratio(pair)) is not None and np.isfinite(logr).any():
        rows, means = _window_means(pair, logr, smallest=5)
        found.append(Track("depth, log₂ ratio", rows, np.clip(means - np.median(means), -1.95, 1.95), (-2, 2)))
    return found


@plot_style()
def genome_figure(calls: LOHCalls, evidence: list[Track]) -> Figure:
    sites, segments = calls.sites, calls.segments
    axis = GenomeAxis(sites["chrom"], sites["pos"])
    heights = [0.3, *[1.3] * len(evidence), *([0.9] if "minor" in segments else []), 0.6]
    figure = Figure(figsize=(WIDTH, sum(heights) + 0.8))
    band, *panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    left, right = (axis.place(segments["chrom"], segments[end]) for end in ("start", "end"))

    _draw_states(band, segments, left, right, np.zeros(len(segments)), 1)
    band.set(ylim=(0, 1), yticks=[], ylabel="call")
    for panel, track in zip(panels, evidence, strict=False):
        shown = sites.iloc[track.rows]
        _draw_points(panel, axis.place(shown["chrom"], shown["pos"]), track.values, shown["loh"].to_numpy(bool))
        panel.set(ylim=track.limits, ylabel=track.label)
    if "minor" in segments:
        for name, colour, shift in [("major", BLUE, 0.1), ("minor", VERMILION, -0.1)]:
            copies = segments[name].to_numpy(float, na_value=np.nan)
            panels[-2].hlines(copies + shift, left, right, color=colour, linewidth=2.5)
        panels[-2].set(ylabel="copies\nmajor (blue)\nminor (red)", ylim=(-0.5, None))
        panels[-2].yaxis.get_major_locator().set_params(integer=True)
    panels[-1].hlines(segments["p_loh"].where(segments["state"] != "unknown"), left, right, color=INK)
    panels[-1].set(ylim=(-0.1, 1.1), yticks=[0, 1], ylabel="P(LOH)")
    axis.draw([band, *panels])
    figure.align_ylabels()
    return figure


@plot_style()
def chromosome_figure(calls: LOHCalls, evidence: list[Track]) -> Figure:
    """A row for each chromosome, and a column for each track. Rows share one panel, which draws many times faster."""
    sites = calls.sites
    lengths = GenomeAxis(sites["chrom"], sites["pos"]).lengths
    names = lengths.index[lengths.rank(ascending=False, method="first") <= MAX_CHROMOSOMES]
    segments = calls.segments[calls.segments["chrom"].isin(names)]
    figure = Figure(figsize=(WIDTH, 0.5 * len(names) + 1), dpi=120)
    panels = figure.subplots(1, len(evidence), sharey=True, squeeze=False)[0]
    for panel, track in zip(panels, evidence, strict=True):
        shown = sites.iloc[track.rows]
        row, height = names.get_indexer(shown["chrom"]), np.interp(track.values, track.limits, (0.14, 0.74))
        _draw_points(
            panel, shown["pos"] / MEGABASE, np.where(row < 0, np.nan, height - row), shown["loh"].to_numpy(bool)
        )
        ends = segments["start"] / MEGABASE, segments["end"] / MEGABASE
        _draw_states(panel, segments, *ends, -names.get_indexer(segments["chrom"]), 0.12)
        panel.hlines(0.86 - np.arange(len(names)), 0, lengths.max(), color=GREY, linewidth=0.3)
        panel.set(xlim=(0, lengths.max()), xlabel="Mb", title=track.label.replace("\n", " "))
    panels[0].set_ylim(0.86 - len(names), 0.86)
    panels[0].set_yticks(0.35 - np.arange(len(names)), list(map(str, names)))
    return figure


def _allele_track(pair: Pair, calls: LOHCalls) -> Track:
    if pair.tumor_counts is not None:
        ref, alt = pair.tumor_counts.numpy().T
        baf = alt / np.where(ref + alt > 0, ref + alt, np.nan)
    elif pair.tumor_baf is not None:
        baf = pair.tumor_baf.numpy()
    else:
        tumor = pair.tumor.numpy()
        used = (tumor != NO_CALL) & (calls.informative if pair.paired else True)
        rows, means = _window_means(pair, np.where(used, tumor == HET, np.nan), smallest=5)
        return Track("share of SNPs\nstill heterozygous", rows, means, (-0.05, 1.05))
    rows = np.flatnonzero(~np.isnan(baf) & (calls.informative if pair.paired else True))
    rows = rows[:: len(rows) // MAX_POINTS + 1]
    return Track("tumour allele\nfraction", rows, baf[rows].clip(0, 1), (-0.05, 1.05))


def _log_ratio(pair: Pair) -> np.ndarray | None:
    if pair.logr is not None:
        return pair.logr.numpy()
    if pair.tumor_counts is None or pair.normal_counts is None:
        return None
    tumor, normal = (counts.sum(dim=1).numpy() for counts in (pair.tumor_counts, pair.normal_counts))
    return np.where(normal > 0, np.log2((tumor + 0.5) / (normal + 0.5)), np.nan)


def _window_means(pair: Pair, values: np.ndarray, *, smallest: int) -> tuple[np.ndarray, np.ndarray]:
    """The middle site and the mean of each window of measured values within a chromosome."""
    rows = np.flatnonzero(np.isfinite(values))
    size = max(len(rows) // WINDOWS, smallest)
    first = run_starts(pair.sites["chrom"].array.codes[rows], np.arange(len(rows)) // size)
    count = np.diff(first, append=len(rows))
    return rows[first + count // 2], np.add.reduceat(values[rows], first) / count


def _draw_points(panel: Axes, x: np.ndarray, y: np.ndarray, lost: np.ndarray) -> None:
    size = np.interp(len(y), (500, 10_000), (3, 1.3))
    for chosen, colour in [(~lost, GREY), (lost, VERMILION)]:
        panel.plot(x[chosen], y[chosen], "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.6)


def _draw_states(
    panel: Axes, segments: pd.DataFrame, left: np.ndarray, right: np.ndarray, bottom: np.ndarray, height: float
) -> None:
    """A coloured bar for each segment, and a legend above the figure. LOH is outlined, so that a narrow one shows."""
    corners = np.array([[left, bottom], [right, bottom], [right, bottom + height], [left, bottom + height]])
    handles = []
    for state, lost in segments.groupby("state", observed=True)["loh"].any().sort_values(kind="stable").items():
        colour = _STATE_COLOURS.get(state, VERMILION if lost else GREY)
        boxes = corners.transpose(2, 0, 1)[segments["state"] == state]
        panel.add_collection(PolyCollection(list(boxes), color=colour, linewidth=0.5 * lost))
        handles.append(Patch(color=colour, label=state))
    if not panel.figure.legends:
        panel.figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
