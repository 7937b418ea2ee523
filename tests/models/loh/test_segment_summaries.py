import pandas as pd
import pytest

from genofactor.models.loh.hrd import hrd_loh
from genofactor.models.loh.recurrence import recurrence


def segments(chrom, *stretches):
    """Each stretch is a state and its length in Mb."""
    states, lengths = zip(*stretches, strict=True)
    ends = pd.Series([round(length * 1e6) for length in lengths]).cumsum()
    frame = pd.DataFrame({"chrom": chrom, "start": ends.shift(fill_value=0) + 1, "end": ends, "state": states})
    return frame.assign(loh=(~frame["state"].isin(["retained", "unknown"])).astype(int))


@pytest.mark.parametrize(
    ("chrom", "stretches", "count"),
    [
        ("chr1", [("loh", 16), ("retained", 5), ("loh", 40)], 2),
        ("chr1", [("loh", 15), ("retained", 5)], 0),
        ("chr1", [("deletion", 8), ("copy-neutral LOH", 8), ("retained", 5)], 1),
        ("chr1", [("loh", 20), ("unknown", 9), ("loh", 20), ("retained", 5)], 1),
        ("chr1", [("loh", 50), ("unknown", 9), ("loh", 50)], 0),
        ("chr1", [("loh", 50), ("retained", 0.2), ("loh", 50)], 0),
        ("23", [("loh", 50), ("retained", 50)], 0),
    ],
)
def test_hrd_loh_counts_long_regions_short_of_a_whole_autosome(chrom, stretches, count):
    assert hrd_loh(segments(chrom, *stretches)) == count


def test_recurrence_counts_only_samples_with_a_call():
    first = segments("chr1", ("loh", 1.6), ("retained", 1.4))
    second = pd.concat([segments("1", ("loh", 1.4), ("retained", 0.6), ("unknown", 1)), segments("2", ("loh", 1))])
    bins = recurrence([first, second]).bins
    assert bins[["chrom", "start", "samples", "frequency"]].to_numpy().tolist() == [
        ["chr1", 1, 2, 1],
        ["chr1", 1_000_001, 2, 0.5],
        ["chr1", 2_000_001, 1, 0],
        ["2", 1, 1, 1],
    ]
