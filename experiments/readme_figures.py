"""The README's figures: each model's report plot, on real data with default settings."""

from pathlib import Path

from matplotlib.figure import Figure

import genofactor as gf
from experiments.cgh_cohorts import load
from experiments.measuring import DATA
from experiments.overlap_scores import ecoli_window
from genofactor.genome import ordered_chromosomes
from genofactor.report.loh_plots import genome_figure, tracks
from genofactor.report.overlap import map_figure
from genofactor.report.page import plot_style
from genofactor.report.svm_plots import weights_plot
from genofactor.simulate.clones import BASE_CLONE_LENGTH

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def loh() -> Figure:
    pair = gf.read_pair(DATA / "loh/facets_stomach/stomach.csv.gz")
    calls = gf.call_loh(pair)
    return genome_figure(calls, tracks(pair, calls))


def svm() -> Figure:
    task = load("taylor_prad", "erg")
    model = gf.FusedSVMCV(**task.layout).fit(task.features, task.classes)
    positions = task.probes["position"]
    grid = task.probes.assign(chrom=ordered_chromosomes(task.probes["chrom"]), start=positions, end=positions + 10**6)
    return weights_plot(grid, model.coef_, ["for an ERG fusion"])


def overlap() -> Figure:
    return map_figure(gf.OverlapModel(BASE_CLONE_LENGTH).fit(ecoli_window(seed=0, failed=0).fingerprints).map())


if __name__ == "__main__":
    with plot_style():
        for draw in (loh, svm, overlap):
            draw().savefig(FIGURES / f"{draw.__name__}.png", dpi=100)
