import json
from pathlib import Path

import pytest

from genofactor.errors import InputError
from genofactor.io.profiles import read_profiles
from genofactor.io.svm_model import read_model, write_model

# Every release must open this file and predict the same from it. Never edit it: add one for a new format version.
VERSION_1 = Path(__file__).with_name("model_v1.json")
PROBES, SEG = "chrom\tpos\tA\n", "sample\tchrom\tstart\tend\tseg.mean\n"


@pytest.fixture
def score(tmp_path):
    def score(text, **options):
        (tmp_path / "new.tsv").write_text(text)
        return read_model(VERSION_1).scores(read_profiles(tmp_path / "new.tsv", []), [], **options)[0, 0]

    return score


@pytest.mark.parametrize(
    "text",
    [
        "chrom\tstart\tend\tA\n8\t50000001\t51000000\t1\n3\t11000001\t12000000\t-0.75\n3\t10000001\t11000000\t-0.25\n",
        PROBES
        + "3\t10200000\t-1\n3\t10700000\t0\n3\t10800000\tNA\n3\t11500000\t-0.5\n3\t12000001\t9\n8\t50500000\t1\n",
        PROBES + "chr3\t9500000\t-0.5\nchr3\t20000000\t9\nchr8\t52000000\t1\n",
        SEG + "A\t3\t1\t11500000\t-0.25\nA\t3\t11500001\t90000000\t-1.25\nA\t8\t1\t60000000\t1\nA\t9\t1\t99000000\t0\n",
        SEG + "A\t3\t11000001\t12000000\t-1\nA\t8\t1\t60000000\t1\n",
    ],
    ids=["same grid", "finer", "coarser", "segments", "changes only"],
)
def test_version_1_gives_the_same_score_on_any_grid(score, text):
    assert score(text, assembly="GRCh37") == pytest.approx(0.25 + 0.75 + 2 * 1 - 0.5)


def test_a_failed_spot_is_neutral_as_in_training(score):
    assert score(PROBES + "3\t10500000\t-1\n3\t11500000\tNA\n8\t50500000\t1\n") == pytest.approx(1 + 2 - 0.5)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PROBES + "3\t10500000\t-1\n3\t11500000\t0\n", {}, "50% of its weight has no data, most on chromosome 'chr8'"),
        (PROBES + "3\t10500\t-1\n3\t11500\t0\n8\t50500\t0\n", {}, "do not cover"),
        (SEG + "A\t3\t1\t90000000\t0\nA\t4\t1\t9000\t-1\n", {}, "do not cover"),
        (
            "chrom\tpos\tA\tB\tC\n3\t10500000\t-1\t0\t\n3\t11500000\t0\t0\t0\n8\t50500000\t0\t0\t\n",
            {},
            "'C' do not cover",
        ),
        (PROBES + "3\t10500000\t2\n3\t11500000\t2\n8\t50500000\t3\n", {}, "log ratios, not values around 2"),
        (PROBES + "3\t10500000\t-1\n8\t50500000\t1\n", {"assembly": "hg38"}, "for assembly hg19, not hg38"),
    ],
)
def test_profiles_that_are_not_comparable_are_refused(score, text, options, message):
    with pytest.raises(InputError, match=message):
        score(text, **options)


def test_the_writer_still_writes_version_1(tmp_path):
    stored = json.loads(VERSION_1.read_text())
    write_model(read_model(VERSION_1), tmp_path / "model.json", parameters=stored["parameters"])
    assert json.loads((tmp_path / "model.json").read_text()) | {"genofactor_version": "0.1.0"} == stored


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "later genofactor"),
        ('"format_version": 1', '"format_version": "2"', "its format version is '2'"),
        ('"format_version": 1', '"format_version": 0', "its format version is 0"),
        ('"slope": ', '"slope": -', "out of range"),
        ('"slope": ', '"slope": NaN, "was": ', "out of range"),
        ('"format"', '"form"', "lacks 'format'"),
        ("-1.0, 2.0", "2.0", "differ in number"),
        ("-1.0, 2.0", "null, 2.0", "is missing"),
        ("}\n}", "", "no intact model"),
    ],
)
def test_a_damaged_or_later_model_is_refused(tmp_path, old, new, message):
    (tmp_path / "model.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_model(tmp_path / "model.json")
