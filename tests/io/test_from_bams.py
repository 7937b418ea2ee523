import re
from pathlib import Path

import numpy as np
import pytest

from genofactor.io.pair import read_pair

READ_LENGTH = 40


def test_the_manuals_command_turns_two_bams_into_a_pair(tmp_path, monkeypatch):
    pysam, bcftools = pytest.importorskip("pysam"), pytest.importorskip("pysam.bcftools")
    manual = (Path(__file__).parents[2] / "docs" / "file-formats.md").read_text()
    monkeypatch.chdir(tmp_path)
    genome = "".join(np.random.default_rng(0).choice(list("ACT"), 400))
    Path("genome.fa").write_text(f">chr1\n{genome}\n")
    reads = {"NORMAL": {100: [12, 14], 200: [11, 9], 300: [20, 0]}, "TUMOR": {100: [2, 25], 200: [24, 0], 300: [18, 0]}}

    snps = "".join(f"chr1\t{pos}\t.\t{genome[pos - 1]}\tG\t.\t.\t.\n" for pos in reads["NORMAL"])
    Path("snps.vcf").write_text("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n" + snps)
    pysam.tabix_compress("snps.vcf", "snps.vcf.gz")
    for sample, sites in reads.items():
        lines = [f"@SQ\tSN:chr1\tLN:{len(genome)}", f"@RG\tID:{sample}\tSM:{sample}"]
        for pos, (ref, alt) in sites.items():
            for base in genome[pos - 1] * ref + "G" * alt:
                bases = genome[pos - 20 : pos - 1] + base + genome[pos : pos + 20]
                fields = [f"read{len(lines)}", 0, "chr1", pos - 19, 60, f"{READ_LENGTH}M", "*", 0, 0, bases]
                lines.append("\t".join(map(str, [*fields, "I" * READ_LENGTH, f"RG:Z:{sample}"])))
        Path("reads.sam").write_text("\n".join(lines) + "\n")
        pysam.sort("-o", f"{sample.lower()}.bam", "reads.sam")

    bcftools.mpileup(*re.search(r"^bcftools mpileup (.*)", manual, re.MULTILINE)[1].split(), catch_stdout=False)
    pair = read_pair("pair.bcf")
    assert pair.positions.tolist() == [100, 200, 300]
    assert pair.normal_counts.tolist() == list(reads["NORMAL"].values())
    assert pair.tumor_counts.tolist() == list(reads["TUMOR"].values())
