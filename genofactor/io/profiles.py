"""Copy-number profiles from a probe table or a SEG file."""

from pathlib import Path

import numpy as np
import pandas as pd

from genofactor.columns import CHROM, END, POSITION, START, column_key, listed
from genofactor.genome import genome_order, ordered_chromosomes, run_starts
from genofactor.io.table import Table, read_table
from genofactor.models.svm.profiles import CHROMOSOME_ROOM, Profiles, Segments, window_means

SAMPLE = ("sample", "sample_id", "sample_name", "tumor_sample_barcode", "gdc_aliquot", "gdc_aliquot_id", "aliquot")
MARKERS = ("num_mark", "num_probes", "num_markers", "n_probes", "markers", "probes", "num_snps")
SEGMENT_VALUE = (
    *("seg_mean", "segment_mean", "seg_cn", "log2", "log2_ratio", "log_ratio", "logr", "log2_copy_ratio"),
    *("mean_log2_copy_ratio", "seg_median", "mean", "value", "copy_number", "cn"),
)
SCALED_POSITION = {"kb": 1e3, "position_kb": 1e3, "pos_kb": 1e3, "mb": 1e6, "position_mb": 1e6, "pos_mb": 1e6}
PLACE = ("probe", "probe_id", "clone", *CHROM, *POSITION, *START, *END)
ANNOTATION = (
    *("id", "name", "index", "gene_id", "entrez_gene_id", "locus_id", "strand", "band"),
    *("gene", "gene_symbol", "hugo_symbol", "arm", "cytoband", "description", "comment", "notes"),
    *("gc", "gc_content", "gc_percent", "mappability", "length", "width", "size", *MARKERS, *PLACE, *SCALED_POSITION),
)
LEAST_CHROMOSOMES_FOR_SCALE = 10  # fewer could all be gained in one sample
MOST_NUMERIC_ANNOTATIONS = 3  # columns of unknown name before the samples; more are a batch on another scale


def read_profiles(path: Path, notes: list[str], *, probes: Path | None = None) -> Profiles | Segments:
    """Read either kind of file, and add what was assumed to ``notes``.

    Args:
        probes: A table of probe names and positions, for profiles that have only the names.
    """
    table = read_table(path)
    if probes is None and table.find(*CHROM) is None:
        raise table.error(
            f"there is no chromosome column among {listed(table.columns, 6)}: "
            "add one, or give a table of the probes' positions with --probes"
        )
    if probes is None and table.find(*START) and table.find(*END) and _holds_segments(table):
        return _read_segments(table, notes)
    grid = _read_grid(table) if probes is None else _look_up(table, read_table(probes))
    samples = _sample_columns(table, first=probes is not None)
    rows = _placed_rows(table, grid, notes)
    grid = grid.iloc[rows].astype({"start": np.int64, "end": np.int64})
    profiles = _on_one_scale(table, Profiles(np.array(samples), grid, _values(table, samples)[rows].T))
    used = {*profiles.samples, table.row_names if probes is None else table.columns[0]}
    places = set(map(column_key, PLACE))
    if passed := [name for name in table.columns if name not in used and column_key(name) not in places]:
        notes.append(f"These columns were taken as annotation, not as samples: {listed(passed)}.")
    return _merge_ties(profiles, notes)


def _holds_segments(table: Table) -> bool:
    """A SEG file names a sample in each row, where a probe table has a column for each."""
    if table.find(*SAMPLE, "seg_mean", "segment_mean"):
        return True
    first = table.columns[0]
    named = table.find(*SEGMENT_VALUE) or (table.find(*MARKERS) and len(table.columns) <= 6)
    return bool(named) and first != table.find(*CHROM) and table.text(first).duplicated().any()


def _read_segments(table: Table, notes: list[str]) -> Segments:
    names = table.text(table.find(*SAMPLE, "id", "name") or table.columns[0])
    if (names == "").any():
        raise table.error("the segment names no sample: fill that in", row=int(np.argmax(names == "")))
    if (column := table.find(*SEGMENT_VALUE)) is None:
        column = table.columns[-1]
        if column_key(column) in map(column_key, ANNOTATION):
            raise table.error(f"none of {listed(table.columns)} holds the segments' values: call that column seg.mean")
        notes.append(f"The segments' values were taken from the last column, {column}.")
    grid = _read_grid(table).assign(sample=names.to_numpy(), value=_values(table, [column])[:, 0])
    grid = grid.iloc[np.sort(_placed_rows(table, grid, notes))].astype({"start": np.int64, "end": np.int64})
    grid["sample"], samples = pd.factorize(grid["sample"])
    if (grid["start"] == 0).any():
        grid["start"] = np.minimum(grid["start"] + 1, grid["end"])
        notes.append("A segment starts at 0, so starts were read as 0-based.")
    grid = grid.sort_values(["sample", "chrom", "start"])
    reached = grid.groupby(["sample", "chrom"], observed=True)["end"].cummax().shift()
    overlaps = np.delete((grid["start"] < reached).to_numpy(), run_starts(grid["sample"], grid["chrom"].cat.codes))
    if overlaps.any():
        notes.append(f"{overlaps.sum():,} segments overlap another of their sample; values were averaged there.")
    segments = Segments.of(np.array(samples, dtype=str), grid)
    if segments.changes_only:
        notes.append("The file lists hardly any neutral segment, so the regions that it leaves out count as neutral.")
    return segments


def _read_grid(table: Table) -> pd.DataFrame:
    """``chrom start end`` of every row in base pairs, NaN where unknown."""
    chrom = ordered_chromosomes(table.text(table.require(*CHROM)))
    start, end, unit = table.find(*START), table.find(*END), 1.0
    if not (start and end):
        start = end = table.require(*POSITION, *START, *SCALED_POSITION)
        unit = next((size for name, size in SCALED_POSITION.items() if table.find(name) == start), 1.0)
    spans = table.numbers(list(dict.fromkeys([start, end])))[:, [0, -1]] * unit
    problems = {
        "a position is negative or too large": ((spans < 0) | (spans > CHROMOSOME_ROOM / 4)).any(1),
        "the end lies before the start": spans[:, 1] < spans[:, 0],
        "a position is no whole number of base pairs, and its column is not called kb or Mb": (unit == 1)
        & (np.nan_to_num(spans, posinf=0, neginf=0) % 1 > 0).any(1),
    }
    for problem, bad in problems.items():
        if bad.any():
            raise table.error(f"{problem}: correct or remove the row", row=int(bad.argmax()))
    return pd.DataFrame({"chrom": chrom, "start": spans[:, 0].round(), "end": spans[:, 1].round()})


def _look_up(table: Table, probes: Table) -> pd.DataFrame:
    """The grid of a table whose first column names its probes, from the column of ``probes`` that knows most."""
    names, known = table.text(table.columns[0]).astype(str), probes.texts(probes.columns).astype(str)
    column = max(probes.columns, key=lambda column: names.isin(known[column]).sum())
    if names.isin(known[column]).mean() < 0.5:
        raise probes.error(
            f"it lacks most of the profiles' probes, such as {listed(names, 3)}: give that array's table"
        )
    grid = _read_grid(probes).set_axis(known[column])
    return grid[~grid.index.duplicated(keep=False)].reindex(names).reset_index(drop=True)


def _sample_columns(table: Table, *, first: bool) -> list[str]:
    """Columns of numbers that follow the chromosome, or the ``first`` column, and are no known annotation."""
    annotation = set(map(column_key, ANNOTATION))
    after = set(table.columns[1 if first else table.columns.index(table.require(*CHROM)) :])
    columns = [name for name in table.columns if column_key(name) not in annotation]
    columns = [name for name in columns if name in after] or columns
    numeric = _hold_numbers(table, columns) if columns else []
    if not any(numeric):
        raise table.error(f"no column of numbers follows the positions in {listed(table.columns)}: add one per sample")
    # Text among the samples is a fault to report, where text before or after them is annotation.
    return columns[numeric.index(True) : len(columns) - numeric[::-1].index(True)]


def _hold_numbers(table: Table, columns: list[str]) -> list[bool]:
    """Columns that start with text are judged by their distinct cells, so a word for failed spots hides no sample."""
    numeric = dict(zip(columns, table.is_numeric(columns), strict=True))
    worded = [name for name in columns if not numeric[name]]
    for name, cells in table.texts(worded).items() if worded else ():
        numeric[str(name)] = cells.cat.categories.str.fullmatch(r"-?\d*[.,]\d+").mean() > 0.5
    return list(numeric.values())


def _on_one_scale(table: Table, profiles: Profiles) -> Profiles:
    """Beside log ratios, columns of other numbers are annotation if they come first, and else a fault."""
    if profiles.grid["chrom"].nunique() < LEAST_CHROMOSOMES_FOR_SCALE or profiles.neutral:
        return profiles
    other = profiles.not_log_ratios
    if other[min(other.argmin(), MOST_NUMERIC_ANNOTATIONS) :].any():
        raise table.error(
            f"{listed(profiles.samples[other], 5)} hold no log ratios, unlike the other samples: convert or remove them"
        )
    return profiles.take(np.flatnonzero(~other)) if other.any() else profiles


def _values(table: Table, columns: list[str]) -> np.ndarray:
    values = table.numbers(columns)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise table.error(f"column {columns[column]!r} is infinite: write NA there", row=row)
    return values


def _placed_rows(table: Table, grid: pd.DataFrame, notes: list[str]) -> np.ndarray:
    """The complete rows, in genome order."""
    rows = np.flatnonzero(grid.notna().all(axis=1))
    if not len(rows):
        raise table.error("no row has a chromosome, a position and a value: fill them in")
    if len(rows) < len(grid):
        notes.append(f"{len(grid) - len(rows):,} rows with no chromosome, position or value were left out.")
    rows = rows[np.argsort(grid["start"].to_numpy()[rows], kind="stable")]
    return rows[genome_order(grid["chrom"].array[rows], (grid["start"] + grid["end"]).to_numpy()[rows])]


def _merge_ties(profiles: Profiles, notes: list[str]) -> Profiles:
    """Probes at one position have no order, so they become their mean."""
    grid, values = profiles.grid, profiles.values
    first = run_starts(grid["chrom"].cat.codes, grid["start"], grid["end"])
    if len(first) < len(grid):
        notes.append(f"{len(grid) - len(first):,} probes share a position with another, and were averaged with it.")
        values = np.array([window_means(profile, first, np.append(first[1:], len(grid))) for profile in values])
    return Profiles(profiles.samples, grid.iloc[first].reset_index(drop=True), values)
