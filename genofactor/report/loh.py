"""The page for one pair's LOH calls."""

from pathlib import Path

import pandas as pd

from genofactor.models.loh.calls import LOHCalls
from genofactor.models.loh.summary import Summary
from genofactor.pair import Pair
from genofactor.report.loh_plots import chromosome_figure, genome_figure, tracks
from genofactor.report.page import Section, write_page
from genofactor.report.purity import purity_section

_HRD = (
    "The HRD-LOH count is the number of LOH regions on the autosomes that are longer than 15 Mb but short of a whole "
    "chromosome. It is one of the three parts of the HRD score, and is not to be read against that score's threshold."
)


def write_report(path: Path, pair: Pair, calls: LOHCalls, summary: Summary, genes: pd.DataFrame | None) -> None:
    evidence = tracks(pair, calls)
    lost = calls.segments[calls.segments["loh"].astype(bool)].drop(columns="loh")
    lost.insert(3, "Mb", (lost["end"] - lost["start"] + 1) / 1e6)
    sections = [
        Section(
            "Along the genome",
            "Points are red where LOH is called. Unknown stretches have too few informative sites for a call.",
            figure=genome_figure(calls, evidence),
        ),
        Section("LOH segments", f"Longest first. {_HRD}", table=lost.sort_values("Mb", ascending=False, kind="stable")),
    ]
    if genes is not None:
        text = (
            f"{genes['loh'].sum():,} of {len(genes):,} genes have LOH; any such come first. A gene with no "
            "informative site takes its segment's call: the distances say how far off the evidence is."
        )
        listed = genes.sort_values("loh", ascending=False, kind="stable").drop(columns="loh").round({"p_loh": 3})
        sections.append(Section("Genes", text, table=listed.dropna(axis=1, how="all")))
    if "purity_grid" in calls.parameters:
        sections.append(purity_section(calls.parameters))
    if len(pair.chromosomes) > 1:
        sections.append(Section("By chromosome", figure=chromosome_figure(calls, evidence)))
    sections.append(Section("Input and model", table=_details(summary, calls), folded=True))
    against = f"against {summary.normal}" if summary.normal else "with no normal"
    title = f"Loss of heterozygosity in {summary.tumor}, {against}"
    write_page(
        path, title=title, answer=summary.answer(), facts=_facts(summary), notes=summary.notes, sections=sections
    )


def _facts(summary: Summary) -> dict[str, object]:
    facts: dict[str, object] = {}
    if summary.model == "allelic":
        facts["Purity"] = "not estimable" if summary.purity is None else f"{summary.purity:.2f}"
        facts["Ploidy"] = summary.ploidy
    return facts | {
        "HRD-LOH count": summary.hrd_loh,
        "Sites": summary.sites,
        "Informative sites": summary.informative_sites,
        "Model": summary.model,
    }


def _details(summary: Summary, calls: LOHCalls) -> pd.DataFrame:
    rows: dict[str, object] = {f"rows not used: {reason}": count for reason, count in summary.skipped.items()}
    rows |= pd.json_normalize(calls.parameters, sep=": ").astype(object).iloc[0].to_dict()
    shown = [(name, value) for name, value in rows.items() if pd.api.types.is_scalar(value)]
    return pd.DataFrame(shown, columns=["item", "value"], dtype=object)
