"""The page for a clone map: contigs, their weak points, and the posterior of a pair."""

import heapq
import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genofactor.columns import listed
from genofactor.models.overlap.assembly import CloneMap
from genofactor.models.overlap.model import OverlapModel
from genofactor.report.page import BLUE, GREY, INK, SKY, VERMILION, WIDTH, Section, plot_style, write_page

MOST_CONTIGS_DRAWN = 30
MOST_STRIPS = 4
CLONE_LENGTHS_PER_STRIP = 40
KB = 1000


def write_map_report(path: Path, model: OverlapModel, clone_map: CloneMap, pair: tuple[str, str] | None = None) -> None:
    """Write the page. It shows the posterior of ``pair``, or of the clones on either side of the weakest cut."""
    contigs, weak_points, clones = clone_map.contigs, clone_map.weak_points, model.clones_
    doubtful = clones[clones.status != "sound"].reset_index()
    placed = int(contigs.clones.sum())
    with plot_style():
        sections = [*_map_sections(clone_map), *_pair_sections(model, clone_map, pair)]
    if len(doubtful):
        text = "Blank and saturated clones are left out. Weak clones and those with a high background count for less."
        sections.append(Section("Doubtful clones", text, table=doubtful))
    answer = (
        f"{placed:,} of {len(clones):,} clones form {_count(len(contigs), 'contig')} of "
        f"{contigs.length.sum() / KB:,.0f} kb in all, with {_count(len(weak_points), 'weak point')}."
    )
    facts = {
        "Clones": len(clones),
        "Probes": len(model.rates_),
        f"Genome, {'given' if model.genome_length else 'estimated'} (kb)": round(model.genome_length_ / KB),
    }
    alone = clone_map.clones.clone[~clone_map.clones.contig.isin(contigs.contig)]
    notes = [f"{_count(len(alone), 'clone')} joined nothing: {listed(alone, 8)}."] if len(alone) else []
    answer = answer if placed else f"No two of the {len(clones):,} clones overlap surely enough to be joined."
    write_page(path, title="Clone map", answer=answer, facts=facts, notes=notes, sections=sections)


def map_figure(clone_map: CloneMap) -> Figure:
    """The largest contigs end to end, wrapped over a few strips, above the support for each cut through them."""
    contigs = clone_map.contigs.head(MOST_CONTIGS_DRAWN).set_index("contig")
    gap = (clone_map.clones.end - clone_map.clones.start).median()
    offsets = (contigs.length + gap).cumsum() - contigs.length - gap
    total = contigs.length.sum() + gap * (len(contigs) - 1)
    clones, cuts = (frame[frame.contig.isin(contigs.index)] for frame in (clone_map.clones, clone_map.cuts))
    starts, ends = ((clones[edge] + clones.contig.map(offsets)).to_numpy() / KB for edge in ("start", "end"))
    cuts = cuts.assign(position=(cuts.position + cuts.contig.map(offsets)) / KB)
    tracks, colours = _tracks(starts, ends), np.array([BLUE, SKY])[contigs.index.get_indexer(clones.contig) % 2]
    strips = min(math.ceil(total / gap / CLONE_LENGTHS_PER_STRIP), MOST_STRIPS)
    figure = Figure(figsize=(WIDTH, 0.8 + 2.4 * strips))
    axes = figure.subplots(2 * strips, height_ratios=[3, 2] * strips)
    for strip, (above, below) in enumerate(axes.reshape(-1, 2)):
        low, high = np.array([strip, strip + 1]) * total / strips / KB
        shown = (ends > low) & (starts < high)
        above.hlines(
            tracks[shown], starts[shown], ends[shown], colours[shown], linewidth=min(2.5, 55 / (tracks.max() + 1))
        )
        for contig, offset in (offsets / KB).items():
            if offset < high and offset + contigs.length[contig] / KB > low + (high - low) / 25:
                above.annotate(contig, (max(offset, low), 1), xycoords=above.get_xaxis_transform(), va="bottom")
        above.set(xlim=(low, high), ylim=(-1, tracks.max() + 1))
        above.axis("off")
        _draw_support(below, cuts, clone_map.threshold)
        below.set_xlim(low, high)
    axes[-1].set_xlabel("kb along the contigs, laid end to end")
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside lower right", ncols=3)
    return figure


def posterior_figure(model: OverlapModel, pair: tuple[str, str]) -> Figure:
    """A pair's posterior: one bar for no overlap, and one for each overlap length."""
    lengths, probabilities = (part.cpu().numpy().ravel() for part in model.posterior(*model.rows(pair)))
    figure = Figure(figsize=(WIDTH, 2.6))
    axes = figure.subplots()
    width = 1.7 * lengths[1] / KB
    axes.bar(-width, probabilities[0], width, color=GREY, hatch="//", label=f"no overlap: {probabilities[0]:.4g}")
    axes.bar(lengths[1:] / KB, probabilities[1:], width, label=f"overlap: {probabilities[1:].sum():.4g}")
    axes.set(xlabel="overlap (kb)", ylabel="posterior probability")
    axes.legend()
    return figure


def _map_sections(clone_map: CloneMap) -> list[Section]:
    if clone_map.contigs.empty:
        return []
    text = (
        "Each line is a clone. Support is the log-likelihood ratio summed over the pairs that span a point. "
        "Fingerprints do not say which way a contig runs, nor how contigs follow each other."
    )
    text += f" These are the {MOST_CONTIGS_DRAWN} largest." if len(clone_map.contigs) > MOST_CONTIGS_DRAWN else ""
    sections = [Section("The map", text, map_figure(clone_map))]
    if len(weak_points := clone_map.weak_points):
        text = "If the map is wrong, it is most likely here. Test these pairs of clones first."
        sections.append(Section("Weak points", text, table=weak_points))
    return [*sections, Section("Contigs", table=clone_map.contigs, folded=len(clone_map.contigs) == 1)]


def _pair_sections(model: OverlapModel, clone_map: CloneMap, pair: tuple[str, str] | None) -> list[Section]:
    text = "From these two fingerprints alone."
    if pair is None:
        if clone_map.cuts.empty:
            return []
        weakest = clone_map.cuts.loc[clone_map.cuts.support.idxmin()]
        pair = weakest.left, weakest.right
        text += " They are the neighbours with the least support; choose others with --pair."
    return [Section("Overlap of {} and {}".format(*pair), text, posterior_figure(model, pair))]


def _draw_support(axes: Axes, cuts: pd.DataFrame, threshold: float) -> None:
    for _, contig in cuts.groupby("contig"):
        axes.plot(contig.position, contig.support, color=INK, linewidth=0.8, marker="." if len(contig) == 1 else "")
    axes.axhline(threshold, color=GREY, linestyle="--", linewidth=0.8, label="needed for a join")
    axes.plot(cuts.position[cuts.weak], cuts.support[cuts.weak], "v", color=VERMILION, label="weak point")
    axes.set(yscale="log", ylabel="support (nats)")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")


def _tracks(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The lowest free row for each clone, taken in order of their starts."""
    margin = np.median(ends - starts) / 20
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    tracks = []
    for start, end in zip(starts, ends, strict=True):
        while busy and busy[0][0] + margin < start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        tracks.append(heapq.heappop(free) if free else len(busy))
        heapq.heappush(busy, (end, tracks[-1]))
    return np.array(tracks)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if number else f"no {noun}"
