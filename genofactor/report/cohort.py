"""The page and recurrence plot for a cohort's LOH calls."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from genofactor.genome import chromosome_keys
from genofactor.models.loh.recurrence import Recurrence
from genofactor.report.genome_axis import GenomeAxis
from genofactor.report.page import SKY, VERMILION, WIDTH, Section, plot_style, png, write_page

MAX_NAMED = 40  # samples; more have no room for their names
MAX_REASONS = 5

_MEDIANS = {"loh_fraction": "LOH fraction", "purity": "purity", "ploidy": "ploidy", "hrd_loh": "HRD-LOH count"}


def write_report(folder: Path, cohort: pd.DataFrame, found: Recurrence | None, links: dict[str, str]) -> None:
    """Write ``report.html`` and ``recurrence.png``. ``found`` covers the called samples, and ``links`` their pages."""
    called, failed = (cohort[cohort["status"] == status] for status in ("ok", "failed"))
    answer = f"{len(called):,} of {len(cohort):,} samples were called."
    sections = [Section("Samples", table=cohort.drop(columns="reason"), links=links)]
    if found is not None and found.bins["loh"].any():
        peak = found.bins.loc[found.bins["loh"].idxmax()]
        answer += f" LOH recurs most on chromosome {chromosome_keys([peak['chrom']])[0]}, in {peak['loh']:,} of them."
    if found is not None:
        text = "Above, the share with LOH among the samples that have a call there. Below, each sample: red is LOH, "
        figure = recurrence_figure(found, list(called["sample"]))
        (folder / "recurrence.png").write_bytes(png(figure))
        sections.insert(0, Section("Recurrence", text + "blue is retained and white is unknown.", figure=figure))
    facts = {f"Median {label}": called[name].astype(float).median() for name, label in _MEDIANS.items()}
    notes = [f"{row.sample} failed. {row.reason}" for row in failed.head(MAX_REASONS).itertuples()]
    notes += ["More failed: cohort.tsv gives every reason."] * (len(failed) > MAX_REASONS)
    write_page(
        folder / "report.html",
        title="Loss of heterozygosity in a cohort",
        answer=answer,
        facts=facts,
        notes=notes,
        sections=sections,
    )


@plot_style()
def recurrence_figure(found: Recurrence, samples: list[str]) -> Figure:
    axis = GenomeAxis(found.bins["chrom"], found.bins["end"])
    height = np.clip(0.16 * len(samples), 0.6, 0.16 * MAX_NAMED)
    figure = Figure(figsize=(WIDTH, height + 2.2))
    share, each = figure.subplots(2, sharex=True, height_ratios=[1.8, height])
    edges = np.linspace(0, axis.lengths.sum(), len(found.bins) + 1)
    share.stairs(found.bins["frequency"].fillna(0), edges, fill=True, color=VERMILION)
    share.set(ylim=(0, 1), ylabel="share with LOH")
    colours = LinearSegmentedColormap.from_list("loh", [SKY, VERMILION])
    extent = (0, edges[-1], len(samples), 0)
    each.imshow(found.shares, cmap=colours, vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest")
    named = samples if len(samples) <= MAX_NAMED else []
    each.set_yticks(np.arange(len(named)) + 0.5, [name[:24] for name in named], size=7.5)
    axis.draw([share, each])
    return figure
