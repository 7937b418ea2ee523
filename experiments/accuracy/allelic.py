"""Sensitivity and false positive rate of the allelic model on public arrays and an exome, beside PSCBS.

PSCBS (Debian's r-cran-pscbs) takes seconds for each profile, so its segments are kept in results/.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import genofactor as gf
from experiments.accuracy import allelic_data as data
from experiments.accuracy.allelic_data import ILLUMINA, SNP6, Case
from experiments.measuring import RESULTS, print_table
from genofactor.models.loh.calls import LOHCalls
from genofactor.simulate.allelic import DOUBLED, NEAR_DIPLOID, simulate_allelic

PSCBS = ["Rscript", str(Path(__file__).with_name("allelic_pscbs.R"))]
PURITIES = {ILLUMINA: (1, 0.79, 0.5, 0.34, 0.3, 0.21, 0.14, 0.1), SNP6: (1, 0.7, 0.5, 0.3, 0.2)}


def call(cases: Iterable[Case]) -> list[LOHCalls]:
    return gf.call_loh(gf.Pair(case.table) for case in cases)


def rates(cases: list[Case], called: Iterable[np.ndarray]) -> str:
    """Sensitivity / FPR over the pooled sites of the first cases, one for each array of calls."""
    flags = list(called)
    loh, minor = np.concatenate(flags) == 1, np.concatenate([case.minor for case in cases[: len(flags)]])
    return " / ".join(f"{loh[sites].mean():.4f}" if sites.any() else "–" for sites in (minor == 0, minor > 0))


def scores(cases: list[Case], calls: list[LOHCalls]) -> str:
    return rates(cases, (own.sites["loh"].sort_index().to_numpy() for own in calls))


def kind_accuracy(cases: list[Case], calls: list[LOHCalls]) -> str:
    """Of the true deletions and copy-neutral sites that are called as LOH, the share that get the right name."""
    right = []
    for case, own in zip(cases, calls, strict=True):
        rows = own.sites.index
        named = own.segments["state"].to_numpy().repeat(own.segments["sites"])
        judged = (own.sites["loh"] == 1) & (case.minor[rows] == 0) & np.isin(case.major[rows], (1, 2))
        right.append((named == np.where(case.major[rows] == 1, "deletion", "copy-neutral LOH"))[judged])
    return f"{np.concatenate(right).mean():.3f}"


def purities(calls: list[LOHCalls]) -> str:
    found = [own.purity for own in calls if own.purity is not None]
    span = "–".join(dict.fromkeys(f"{end:.2f}" for end in (min(found), max(found)))) if found else "none"
    return span if len(found) in (0, len(calls)) else f"{span} ({len(found)} of {len(calls)})"


def pscbs(case: Case, name: str) -> np.ndarray:
    """``(T,)`` PSCBS's LOH calls; a segment that it leaves uncalled counts as retained."""
    kept = RESULTS / "pscbs" / f"{name}.tsv"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(suffix=".tsv") as table:
            case.table.to_csv(table.name, sep="\t", index=False)
            subprocess.run([*PSCBS, table.name, kept], check=True, stdout=subprocess.DEVNULL)
    loh = np.zeros(len(case.table), dtype=bool)
    for segment in pd.read_csv(kept, sep="\t").query("lohCall == True").itertuples():
        loh |= case.table["pos"].between(segment.start, segment.end).to_numpy()
    return loh


def arrays(series: str, peer_profiles: int) -> None:
    def rows() -> Iterator[list[object]]:
        for purity in PURITIES[series]:
            cases = list(data.stitched(series, purity))
            calls, alone = call(cases), call(case.tumor_only() for case in cases)
            peer = [pscbs(case, f"{series}_{purity}_{place}") for place, case in enumerate(cases[:peer_profiles])]
            beside = [scores(cases, calls[:peer_profiles]), rates(cases, peer)] if peer else ["", ""]
            yield [
                purity,
                scores(cases, calls),
                kind_accuracy(cases, calls),
                purities(calls),
                scores(cases, alone),
                *beside,
            ]

    first = f"first {peer_profiles}"
    print_table([series, "paired", "kind", "purity", "tumour-only", f"paired, {first}", f"PSCBS, {first}"], rows())


def exome() -> None:
    def row(label: object, cases: list[Case]) -> list[object]:
        calls, alone = call(cases), call(case.tumor_only() for case in cases)
        return [label, scores(cases, calls), purities(calls), scores(cases, alone), purities(alone)]

    rows = (row(p, [data.diluted_stomach(p, seed) for seed in range(3)]) for p in (0.6, 0.5, 0.4, 0.3, 0.2))
    print_table(["exome", "paired", "purity", "tumour-only", "purity"], [row("as published", [data.stomach()]), *rows])


def controls() -> None:
    paired = {
        "Illumina at purity 0": list(data.stitched(ILLUMINA, 0)),
        "SNP6 normal replicate": list(data.stitched(SNP6, 0)),
        "exome normal, split in two": [data.diluted_stomach(0, seed) for seed in range(5)],
    }
    alone = {f"{name}, tumour-only": [case.tumor_only() for case in cases] for name, cases in paired.items()}
    alone |= {"exome normal, tumour-only": [data.stomach_normal()], "50K calls": list(data.reference_normals())}
    results = ((name, cases, call(cases)) for name, cases in (paired | alone).items())
    rows = ([name, len(cases), scores(cases, calls), purities(calls)] for name, cases, calls in results)
    print_table(["control", "samples", "sensitivity / FPR", "purity"], rows)


def simulated() -> None:
    def rows() -> Iterator[list[object]]:
        for name, genome in (("near diploid", NEAR_DIPLOID), ("doubled", DOUBLED)):
            for purity in (0.9, 0.5, 0.2):
                tumors = [simulate_allelic(purity=purity, genome=genome, seed=seed) for seed in range(100, 105)]
                cases = [Case(tumor.table, tumor.minor, tumor.major) for tumor in tumors]
                calls, alone = call(cases), call(case.tumor_only() for case in cases)
                error = max(abs((own.ploidy or 0) - tumor.ploidy) for own, tumor in zip(calls, tumors, strict=True))
                yield [name, purity, scores(cases, calls), purities(calls), f"{error:.2f}", scores(cases, alone)]

    print_table(["genome", "true purity", "paired", "purity", "worst ploidy error", "tumour-only"], rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["controls", "illumina", "snp6", "exome", "simulated"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--pscbs-profiles", type=int, default=3, help="for each purity, from 0 to 10")
    arguments = parser.parse_args()
    illumina, snp6 = (partial(arrays, series, arguments.pscbs_profiles) for series in (ILLUMINA, SNP6))
    parts: list[Callable[[], None]] = [controls, illumina, snp6, exome, simulated]
    for name, part in zip(names, parts, strict=True):
        if name in arguments.only:
            part()


if __name__ == "__main__":
    main()
