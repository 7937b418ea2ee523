"""The plots of a classifier: its accuracy, its weights along the genome, and its cross-validation grid."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import roc_curve

from genofactor.genome import run_starts
from genofactor.models.svm.nested import FUSED, L1, L2, MAJORITY, Assessment
from genofactor.models.svm.scores import members
from genofactor.report.page import BLUE, GREEN, GREY, INK, ORANGE, PALE, VERMILION, WIDTH, plot_style

STYLES = {FUSED: (BLUE, "-"), L1: (ORANGE, "--"), L2: (GREEN, "-."), MAJORITY: (GREY, ":")}
AXIS_LABELS = {
    "broad": ("broad fits", "sparsity α", "cost C, fusion ρ"),
    "focal": ("focal fits", "L1 budget λ", "μ/λ"),
    "budget": ("budgets", "L1 budget λ", "TV budget μ"),
}


@plot_style()
def accuracy_plot(assessment: Assessment) -> Figure:
    """Each method's error and AUC with their intervals."""
    figure = Figure(figsize=(WIDTH, 1.7))
    errors, aucs = figure.subplots(1, 2, sharey=True)
    for method, each in assessment.accuracy.items():
        colour = STYLES[method][0]
        for axes, value, low, high, text in (
            (errors, each.error, each.error_low, each.error_high, f"{each.error:.0%}"),
            (aucs, each.auc, each.auc_low, each.auc_high, f"{each.auc:.2f}"),
        ):
            axes.plot([low, high], [method, method], color=colour)
            axes.plot(value, method, "o", color=colour)
            axes.annotate(text, (high, method), xytext=(7, 0), textcoords="offset points", va="center")
    errors.set(title="error (lower is better)", xlim=0, ylim=(len(STYLES) - 0.5, -0.5))
    errors.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    aucs.set_title("AUC (higher is better)")
    return figure


@plot_style()
def weights_plot(grid: pd.DataFrame, coefs: np.ndarray, titles: list[str]) -> Figure:
    """A panel for each row of ``(panels, p)`` weights, with probes evenly spaced."""
    figure = Figure(figsize=(WIDTH, 0.7 + 1.9 * len(coefs)))
    bounds = np.append(run_starts(grid["chrom"].cat.codes), len(grid))
    for axes, coef, title in zip(
        figure.subplots(len(coefs), sharex=True, squeeze=False)[:, 0], coefs, titles, strict=True
    ):
        for start, stop in zip(bounds[1::2], bounds[2::2], strict=False):
            axes.axvspan(start, stop, color=PALE, linewidth=0)
        first = run_starts(coef)
        for part, colour in ((coef[first].clip(min=0), VERMILION), (coef[first].clip(max=0), BLUE)):
            # The outline keeps a one-probe region in sight.
            axes.stairs(part, np.append(first, len(grid)), fill=True, facecolor=colour, edgecolor=colour, linewidth=0.6)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(title=title, xlim=(0, len(grid)), ylabel="weight per probe")
        axes.use_sticky_edges = False
    wide = np.diff(bounds) > len(grid) / 120  # narrower chromosomes have no room for a name
    names = grid["chrom"].iloc[bounds[:-1]].astype(str).str.replace(r"(?i)^chr", "", regex=True)
    axes.set_xticks(((bounds[:-1] + bounds[1:]) / 2)[wide], names[wide], fontsize=8)
    axes.tick_params(axis="x", length=0)
    axes.set_xlabel("chromosome")
    return figure


@plot_style()
def roc_plot(assessment: Assessment, codes: np.ndarray, titles: list[str]) -> Figure:
    """A panel for the positive class, or for each of several."""
    rows = -(-len(titles) // 3)
    figure = Figure(figsize=(WIDTH * min(len(titles) + 0.3, 3) / 3, 3.3 * rows))
    for column, title in enumerate(titles):
        axes = figure.add_subplot(rows, min(len(titles), 3), column + 1)
        for method, scores in assessment.scores.items():
            false, true, _ = roc_curve(members(scores, codes)[:, column], scores[:, column])
            colour, dashes = STYLES[method]
            axes.plot(false, true, dashes, color=colour, label=method, linewidth=2 if method == FUSED else 1.2)
        axes.set(title=title, xlabel="false positive rate", ylabel="true positive rate", aspect=1)
    figure.axes[0].legend(loc="lower right")
    return figure


@plot_style()
def grid_plot(cells: pd.DataFrame) -> Figure:
    """Held-out error by cell, a panel for each family of fits. A ring's area is the cell's share in the model."""
    families = cells.groupby("family", sort=False)
    figure = Figure(figsize=(WIDTH, 3.2 if len(families) > 1 else 4.5))
    limits = cells["error"].min(), cells["error"].max() + 1e-9
    for axes, (family, part) in zip(figure.subplots(1, len(families), squeeze=False)[0], families, strict=True):
        rows = [name for name in ("C", "fusion") if name in part and part[name].notna().all()]
        errors, shares = (part.pivot_table(value, rows, "l1") for value in ("error", "share"))
        _heat_map(axes, errors, limits)
        y, x = np.indices(shares.shape)
        axes.scatter(x, y, 700 * np.sqrt(shares.fillna(0).to_numpy()), facecolor="none", edgecolor=VERMILION)
        axes.set(**dict(zip(("title", "xlabel", "ylabel"), AXIS_LABELS[str(family)], strict=True)))
    return figure


def _heat_map(axes: Axes, errors: pd.DataFrame, limits: tuple[float, float]) -> None:
    low, high = limits
    axes.imshow(errors, cmap="Blues", vmin=low, vmax=high + (high - low), aspect="auto", origin="lower")
    for (row, column), error in np.ndenumerate(errors.to_numpy()):
        if not np.isnan(error):
            axes.text(column, row, f"{100 * error:.0f}", ha="center", va="center", color=INK, fontsize=8)
    axes.set_xticks(range(errors.shape[1]), [f"{value:g}" for value in errors.columns])
    axes.set_yticks(
        range(len(errors)), [", ".join(f"{value:.4g}" for value in np.atleast_1d(key)) for key in errors.index]
    )
