"""Time and peak memory of ``genofactor loh call``, file to files with the report, as the input grows."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from experiments.measuring import command_usage, print_table

GENOFACTOR = [sys.executable, "-m", "genofactor"]


def rows(sizes: list[int], repeats: int, folder: Path) -> Iterator[list[str]]:
    for sites in sizes:
        subprocess.run([*GENOFACTOR, "simulate", "loh", "--sites", str(sites), "-q", "-o", folder], check=True)
        row = [f"{sites:,}"]
        for name in ("pair.tsv", "pair.vcf"):
            command = [*GENOFACTOR, "loh", "call", str(folder / name), "-q", "-o", str(folder / "calls")]
            best = min((command_usage(command) for _ in range(repeats)), key=lambda usage: usage.seconds)
            row += [f"{best.seconds:.1f}", f"{best.peak_megabytes:,.0f}"]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[50_000, 500_000, 5_000_000])
    parser.add_argument("--repeats", type=int, default=2, help="the best counts, so the first may fill the caches")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        header = ["sites", "table, s", "table, MB", "VCF, s", "VCF, MB"]
        print_table(header, rows(arguments.sites, arguments.repeats, Path(folder)))


if __name__ == "__main__":
    main()
