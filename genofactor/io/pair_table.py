"""A tumour and its normal from a pair table, a FACETS pileup or an Illumina Final Report."""

from pathlib import Path

import numpy as np
import pandas as pd

from genofactor.columns import CHROM, POSITION, listed
from genofactor.errors import InputError
from genofactor.io.samples import Sites, Wanted, choose_samples, named_as
from genofactor.io.table import Table, read_table
from genofactor.pair_columns import POPULATION_AF, SAMPLES, pair_columns

_SNP_NAME = ("snp_name", "name", "snp", "snp_id", "probe", "probe_set_id", "rsid", "id")
_STRANDS = ("AB", "Top", "Forward", "Plus", "Design")
_INTENSITY_ONLY = "cnvi"  # how Illumina names probes that have no alleles; their B allele frequency is noise


def read_pair_table(path: Path, wanted: Wanted, snp_map: Path | None) -> Sites:
    table = read_table(path)
    _refuse_cut_cell(table)
    if table.find("snp_name") and table.find("b_allele_freq", *(f"allele1 {strand}" for strand in _STRANDS)):
        return _final_report(table, wanted, snp_map)
    places = _mapped(table.text(table.require(*_SNP_NAME)), snp_map) if snp_map else pd.DataFrame()
    own = [column for column in table.columns if not (snp_map and column in map(table.find, (*CHROM, *POSITION)))]
    roles = pair_columns([*own, *places.columns.difference(own)], tumor=wanted.tumor, normal=wanted.normal)
    if wanted == Wanted() and not any(role.startswith("normal") for role in roles):
        _refuse_unused_normal([column for column in own if column not in roles.values()])
    roles = {role: column for role, column in roles.items() if not (wanted.tumor_only and role.startswith("normal"))}
    frame = _read_roles(table, {role: str(column) for role, column in roles.items() if column in own})
    names = {"tumor": wanted.tumor or "tumor", "normal": wanted.normal or "normal"}
    return Sites(frame.assign(**places.drop(columns=frame.columns, errors="ignore")), names)


def _refuse_unused_normal(unused: list[str]) -> None:
    if normals := named_as("normal", unused):
        raise InputError(f"{listed(normals)} may hold a matched normal: name it with --normal, or give --tumor-only")


def _refuse_cut_cell(table: Table) -> None:
    """A file that stops at ``A`` in a column of ``AA`` and ``AB``, with no line end, was cut."""
    if not table.ends_in_line_end and len(table) > 1:
        cells = table.text(table.columns[-1])
        last, others = cells.iloc[-1], set(cells.iloc[:-1].unique())
        if last not in others and not last[-1:].isdigit() and any(other.startswith(last) for other in others):
            raise table.error("the file looks truncated within this line: copy it again, or add a line end", row=-1)


def _read_roles(table: Table, roles: dict[str, str]) -> pd.DataFrame:
    """The table's columns under the names of their roles, in two passes: text, then numbers."""
    text = {role: column for role, column in roles.items() if role in ("chrom", *SAMPLES)}
    numeric = {role: column for role, column in roles.items() if role not in text}
    frame = table.texts(list(text.values())).set_axis(list(text), axis=1) if text else pd.DataFrame(index=table.lines)
    return (
        frame.assign(**dict(zip(numeric, table.numbers(list(numeric.values())).T, strict=True))) if numeric else frame
    )


def _places(table: Table) -> pd.DataFrame:
    roles = {
        "chrom": table.require(*CHROM),
        "pos": table.require(*POSITION),
        "population_af": table.find(*POPULATION_AF),
    }
    places = _read_roles(table, {role: column for role, column in roles.items() if column})
    # Illumina puts unplaced probes at position 0, and PennCNV gives probes with no alleles a frequency of 2.
    return places.replace({"pos": {0: np.nan}, "population_af": {2: np.nan}})


def _mapped(names: pd.Series, snp_map: Path) -> pd.DataFrame:
    """The map's ``chrom``, ``pos`` and any ``population_af`` for each SNP; missing where the map lacks it."""
    table = read_table(snp_map)
    places = _places(table).set_axis(table.text(table.require(*_SNP_NAME)).astype(str))
    places = places[~places.index.duplicated()].reindex(names.astype(str)).set_axis(names.index)
    if (found := places["chrom"].notna().sum()) < len(places) / 2:
        raise InputError(f"only {found:,} of its {len(places):,} SNPs are in {snp_map}: give this array's own map")
    return places


def _final_report(table: Table, wanted: Wanted, snp_map: Path | None) -> Sites:
    """A row for each SNP and sample, turned into a row for each SNP."""
    if not snp_map and not (table.find(*CHROM) and table.find(*POSITION)):
        raise InputError("this Final Report has no positions: give --map a table of each SNP's Name, Chr and Position")
    snps = table.text(table.require("snp_name"))
    sample_column = table.find("sample_id", "sample_name")
    owners = table.text(sample_column) if sample_column else pd.Series(table.path.name.split(".")[0], table.lines)
    samples = choose_samples(list(owners.unique()), wanted, {})
    measures = _measures(table, snps)
    rows = {role: np.flatnonzero(owners == name) for role, name in samples.items()}
    if "normal" in rows:
        rows = {role: own[np.argsort(snps.array.codes[own], kind="stable")] for role, own in rows.items()}
        if not np.array_equal(*(snps.array.codes[own] for own in rows.values())):
            counts = " and ".join(f"{len(rows[role]):,} for {name!r}" for role, name in samples.items())
            raise InputError(f"its samples list different SNPs ({counts}): copy it again if it is truncated")
    frame = _mapped(snps.iloc[rows["tumor"]], snp_map) if snp_map else _places(table).iloc[rows["tumor"]]
    columns = {role + suffix: values[own] for role, own in rows.items() for suffix, values in measures.items()}
    return Sites(frame.assign(**columns), samples)


def _measures(table: Table, snps: pd.Series) -> dict[str, np.ndarray | pd.Categorical]:
    """Calls, fractions and log ratios, by the suffix of their column in a pair table."""
    roles = {"_baf": table.find("b_allele_freq"), "_logr": table.find("log_r_ratio")}
    numbers = _read_roles(table, {role: column for role, column in roles.items() if column})
    measures: dict[str, np.ndarray | pd.Categorical] = {role: numbers[role].to_numpy() for role in numbers}
    if "_baf" in measures:
        measures["_baf"] = np.where(snps.str.startswith(_INTENSITY_ONLY), np.nan, measures["_baf"])
    if strand := next((strand for strand in _STRANDS if table.find(f"allele1 {strand}")), None):
        columns = [table.require(f"allele{number} {strand}") for number in (1, 2)]
        first, second = (cells.array for _, cells in table.texts(columns).items())
        calls = [f"{one or '-'}/{other or '-'}" for one in first.categories for other in second.categories]
        codes, calls = pd.factorize(pd.Index(calls))
        measures[""] = pd.Categorical.from_codes(
            codes[first.codes.astype(int) * len(second.categories) + second.codes], calls
        )
    return measures
