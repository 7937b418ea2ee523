"""Genes from a BED file."""

from pathlib import Path

import numpy as np
import pandas as pd

from genofactor.columns import refuse_cells
from genofactor.genome import MAX_POSITION
from genofactor.io.table import naming, read_table

MAX_INTRON = 2_000_000  # base pairs; rows of one name that lie further apart are copies, as of Y_RNA


def read_genes(path: str | Path) -> pd.DataFrame:
    """``gene chrom start end``, 1-based and inclusive. The exons or transcripts of one name become one row."""
    table = read_table(path, header=None, short_rows=True)
    if len(table.columns) < 3:
        raise table.error("a BED file has a chromosome, a start, an end and then a name on each line")
    chrom, (start, end) = table.text(table.columns[0]).astype(str), table.numbers(table.columns[1:3]).T
    with naming(path):
        valid = (start >= 0) & (end > start) & (end <= MAX_POSITION) & (start == np.floor(start))
        refuse_cells(table.text(table.columns[1]), ~valid, "must be a whole number from 0, below the end")
    rows = pd.DataFrame({"chrom": chrom, "start": start.astype(np.int64) + 1, "end": end.astype(np.int64)})
    unnamed = chrom + ":" + rows["start"].astype(str) + "-" + rows["end"].astype(str)
    names = table.text(table.columns[3]).astype(str) if len(table.columns) > 3 else unnamed
    rows = rows.assign(gene=names.mask(names.isin(["", "."]), unnamed)).sort_values("start", kind="stable")

    same = [rows["gene"], rows["chrom"]]
    reach = rows["end"].groupby(same).cummax().groupby(same).shift()
    copy = (rows["start"] - reach > MAX_INTRON).groupby(same).cumsum().rename("copy")
    genes = rows.assign(copy=copy).sort_index().groupby(["gene", "chrom", "copy"], sort=False)
    return genes.agg(start=("start", "min"), end=("end", "max")).reset_index().drop(columns="copy")
