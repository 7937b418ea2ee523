"""Public arrays and an exome as pair tables with their truth, and the mixtures made from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from experiments.measuring import DATA

ILLUMINA, SNP6 = "acnr_GSE11976_CRL2324", "acnr_GSE13372_HCC1143"
SPACING = {ILLUMINA: 8000, SNP6: 1600}  # base pairs between stitched loci
STOMACH_PURITY = 0.892  # FACETS' published estimate


@dataclass(frozen=True)
class Case:
    """A pair table, and ``(T,)`` true copy numbers in its row order; NaN where the truth is unknown."""

    table: pd.DataFrame
    minor: np.ndarray
    major: np.ndarray

    def tumor_only(self) -> "Case":
        return Case(self.table.drop(columns=self.table.filter(like="normal").columns), self.minor, self.major)


def stitched(series: str, purity: float) -> Iterator[Case]:
    """The ten profiles at one nominal purity.

    SNP6 has no dilutions: there a purity under 1 mixes each allele's signal in the cell line and the normal replicate.
    """
    for _, recipe in _read(series, "stitched_profiles.tsv").groupby("profile"):
        normal = _loci(series, recipe, 0)
        tumor = _loci(series, recipe, purity if series == ILLUMINA else 1)
        table = pd.DataFrame({"chrom": "1", "pos": SPACING[series] * (1 + np.arange(len(tumor)))})
        if series == ILLUMINA:
            table = table.assign(tumor_baf=tumor.tumour_baf, tumor_cn=tumor.total_cn)
            table = table.assign(normal_baf=normal.tumour_baf, normal_cn=normal.total_cn)
        else:
            own, other = purity * tumor.total_cn, (1 - purity) * normal.total_cn
            fraction = (own * tumor.tumour_baf + other * normal.tumour_baf) / (own + other)
            table = table.assign(tumor_baf=fraction.clip(-1, 2), tumor_cn=own + other, normal_baf=tumor.normal_baf)
        yield Case(table, *(np.where(purity > 0, tumor[copies], 1) for copies in ("minor_cn", "major_cn")))


def stomach() -> Case:
    """The exome, with FACETS' calls as its truth."""
    pileup, calls = _read("facets_stomach", "stomach.csv.gz"), _read("facets_stomach", "facets_calls.tsv")
    names = {"Chromosome": "chrom", "Position": "pos", "File1R": "normal_ref", "File1A": "normal_alt"}
    names |= {"File2R": "tumor_ref", "File2A": "tumor_alt"}
    table = pileup[list(names)].rename(columns=names).astype({"chrom": str})
    minor, major = np.full((2, len(table)), np.nan)
    chrom = pd.to_numeric(table.chrom.replace("X", "23"), errors="coerce")
    for call in calls.to_dict("records"):
        inside = (chrom == call["chrom"]) & table.pos.between(call["start"], call["end"])
        minor[inside], major[inside] = call["lcn.em"], call["tcn.em"] - call["lcn.em"]
    return Case(table, minor, major)


def diluted_stomach(purity: float, seed: int = 0) -> Case:
    """Half of the normal's reads stay the normal. The other half dilute the tumour, so no read is used twice."""
    case, rng = stomach(), np.random.default_rng(seed)
    table, share = case.table.copy(), purity / STOMACH_PURITY
    depth = 0.5 / max(1 - share, 0.5)
    for allele in ("ref", "alt"):
        normal, tumor = table[f"normal_{allele}"], table[f"tumor_{allele}"]
        table[f"normal_{allele}"] = kept = rng.binomial(normal, 0.5)
        table[f"tumor_{allele}"] = rng.binomial(tumor, depth * share) + rng.binomial(
            normal - kept, 2 * depth * (1 - share)
        )
    return Case(table, case.minor, case.major) if purity else _flat(table)


def stomach_normal() -> Case:
    """The exome's normal, alone, as if it were a tumour."""
    table = stomach().table
    return _flat(table[["chrom", "pos"]].assign(tumor_ref=table.normal_ref, tumor_alt=table.normal_alt))


def reference_normals() -> Iterator[Case]:
    """Genotype calls of five people with no tumour, each alone."""
    calls = _read("affy100k_normals", "calls.tsv.gz")
    for person in calls.columns.drop(["probe", "chrom", "pos"]):
        yield _flat(calls[["chrom", "pos"]].assign(tumor=calls[person]))


def pscbs_chr1() -> pd.DataFrame:
    return _read("pscbs_chr1", "loci.tsv.gz")


def _flat(table: pd.DataFrame) -> Case:
    return Case(table, np.ones(len(table)), np.ones(len(table)))


def _loci(series: str, recipe: pd.DataFrame, purity: float) -> pd.DataFrame:
    loci = _read(series, "loci.tsv.gz")
    regions = dict(iter(loci[np.isclose(loci.purity, purity)].groupby("region")))
    blocks = [regions[row.region].iloc[row.first_idx - 1 :][: row.length] for row in recipe.itertuples()]
    return pd.concat(blocks, ignore_index=True)


@cache
def _read(folder: str, name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / "loh" / folder / name, sep="," if ".csv" in name else "\t", low_memory=False)
