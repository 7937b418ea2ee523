"""``genofactor loh``."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from genofactor.cli.loh_job import Job
from genofactor.cli.options import Device, Factors, NoReport, OutputFolder, Quiet, Seed, Threads, progress, set_up
from genofactor.errors import InputError

if TYPE_CHECKING:
    from genofactor.simulate.allelic import SimulatedTumor
    from genofactor.simulate.loh import SimulatedPair

DEMO_SITES, DEMO_PURITY = 100_000, 0.4

app = typer.Typer(no_args_is_help=True, help="Call loss of heterozygosity in tumours.")

ModelName = StrEnum("ModelName", "allelic fitted crp hmm table1 nearest boundary")
Sex = StrEnum("Sex", "female male")
Noise = StrEnum("Noise", "low medium high")

Model = Annotated[
    ModelName | None,
    typer.Option(case_sensitive=False, help="[default: allelic for read counts or fractions, fitted for calls]"),
]
Genes = Annotated[Path | None, typer.Option(metavar="BED", exists=True, help="Genes to list in genes.tsv.")]
SnpMap = Annotated[
    Path | None,
    typer.Option(
        "--map", metavar="FILE", exists=True, help="Name, Chr and Position of each SNP, if the input has none."
    ),
]
NoPairCheck = Annotated[
    bool, typer.Option("--no-pair-check", help="Go on though the samples look unrelated or swapped.")
]
TumorOnly = Annotated[bool, typer.Option("--tumor-only", "--tumour-only", help="Leave out any normal.")]


@app.command()
def call(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", exists=True, help="VCF, BCF, pair table, FACETS pileup or Final Report.")
    ],
    output: OutputFolder,
    tumor: Annotated[
        str | None, typer.Option("--tumor", "--tumour", metavar="SAMPLE", help="The tumour's sample or column.")
    ] = None,
    normal: Annotated[
        str | None, typer.Option(metavar="SAMPLE|FILE", help="The normal's sample or column, or its own file.")
    ] = None,
    tumor_only: TumorOnly = False,
    snp_map: SnpMap = None,
    model: Model = None,
    purity: Annotated[float | None, typer.Option(min=0, max=1, help="Share of tumour cells, if known.")] = None,
    ploidy: Annotated[float | None, typer.Option(min=0, help="The tumour's mean copy number, if known.")] = None,
    sex: Annotated[Sex | None, typer.Option(case_sensitive=False, help="[default: from heterozygosity on X]")] = None,
    genes: Genes = None,
    no_pair_check: NoPairCheck = False,
    factors: Factors = None,
    device: Device = "cpu",
    threads: Threads = None,
    seed: Seed = 0,
    quiet: Quiet = False,
    no_report: NoReport = False,
) -> None:
    """Call LOH in one tumour, with or without its normal."""
    from genofactor.io.output import output_folder

    job = Job(
        source,
        tumor=tumor,
        normal=normal,
        tumor_only=tumor_only,
        snp_map=snp_map,
        genes=genes,
        model=model and model.value,
        purity=purity,
        ploidy=ploidy,
        sex=sex and sex.value,
        factors=tuple(factors or ()),
        check=False if no_pair_check else None,
        seed=seed,
        report=not no_report,
    )
    set_up(device=device, threads=threads, seed=seed)
    with output_folder(output, "loh call", inputs=job.files()) as folder, progress(quiet) as step:
        summary = job.run(folder, device, step)
    if not quiet:
        skipped = [f"{count:,} rows were not used: {reason}." for reason, count in summary.skipped.items()]
        values = {"Purity": summary.purity, "Ploidy": summary.ploidy}
        fitted = [f"{name} {value:.2f}." for name, value in values.items() if value is not None]
        typer.echo("\n".join([summary.answer(), *fitted, *summary.notes, *skipped, f"Results are in {output}"]))


@app.command()
def cohort(
    sheet: Annotated[
        Path,
        typer.Argument(exists=True, help="Table of sample, input and optionally tumor, normal, sex, purity, ploidy."),
    ],
    output: OutputFolder,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", "-j", "--threads", min=1, help="Local processes, of one thread each.  [default: all cores]"
        ),
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")] = None,
    tumor_only: TumorOnly = False,
    snp_map: SnpMap = None,
    model: Model = None,
    genes: Genes = None,
    no_pair_check: NoPairCheck = False,
    factors: Factors = None,
    device: Device = "cpu",
    seed: Seed = 0,
    quiet: Quiet = False,
    no_report: NoReport = False,
) -> None:
    """Call LOH in every sample of a sheet. Run it again to resume; a pair that fails does not stop the rest."""
    import torch

    from genofactor.cli.loh_cohort import run_cohort

    shared = Job(
        sheet,
        tumor_only=tumor_only,
        snp_map=snp_map and snp_map.absolute(),
        genes=genes and genes.absolute(),
        model=model and model.value,
        factors=tuple(factors or ()),
        check=False if no_pair_check else None,
        seed=seed,
        report=not no_report,
    )
    if not scheduler:
        set_up(device=device)
    processes = jobs or (torch.get_num_threads() if device == "cpu" else 1)
    with progress(quiet) as step:
        table = run_cohort(sheet, output, shared, processes=processes, scheduler=scheduler, device=device, step=step)
    failed = table[table["status"] == "failed"]
    for row in failed.itertuples():
        typer.echo(f"Failed: {row.sample}: {row.reason}", err=True)
    if len(failed) == len(table):
        raise InputError(f"no sample could be called: {output / 'cohort.tsv'} has the reasons")
    if not quiet:
        typer.echo(f"{len(table) - len(failed):,} of {len(table):,} samples were called. Results are in {output}")


def simulate(
    output: OutputFolder,
    sites: Annotated[int, typer.Option(max=50_000_000, help="SNPs on the 22 autosomes.")] = 500_000,
    purity: Annotated[
        float | None, typer.Option(min=0, max=1, help="Write read counts, with this share of tumour cells.")
    ] = None,
    noise: Annotated[
        Noise | None, typer.Option(help="Of the tumour's calls, 98%, 94% or 89% are made.  [default: low]")
    ] = None,
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """A tumour and its normal with known LOH, as genotype calls or, with --purity, as read counts."""
    from genofactor.io.loh import write_genotype_vcf
    from genofactor.io.output import output_folder
    from genofactor.simulate.allelic import simulate_allelic
    from genofactor.simulate.loh import NOISE, simulate_loh

    if noise and purity is not None:
        raise InputError("--noise is for genotype calls, and --purity for read counts: give one of them")
    with output_folder(output, "simulate loh") as folder:
        if purity is None:
            calls = simulate_loh(sites, noise=NOISE[noise or "low"], seed=seed)
            _write_simulation(calls, folder)
            write_genotype_vcf(calls.table, folder / "pair.vcf")
        else:
            _write_simulation(simulate_allelic(sites, purity=purity, seed=seed), folder)
        names = sorted(file.name for file in folder.iterdir())
    if not quiet:
        typer.echo(f"Wrote {', '.join(names)} in {output}")


def demo(folder: Path, *, seed: int, device: str) -> str:
    """Write simulated inputs, results and ``report.html`` into ``folder``; return a sentence that scores them."""
    from genofactor.simulate.allelic import simulate_allelic

    simulated = simulate_allelic(DEMO_SITES, purity=DEMO_PURITY, seed=seed)
    _write_simulation(simulated, folder)
    job = Job(folder / "pair.tsv", seed=seed)
    pair = job.read()
    calls = job.call(pair, device)
    job.write(pair, calls, None, folder)
    called, truth = calls.sites["loh"].to_numpy(), simulated.loh
    return (
        f"In read counts at {len(truth):,} SNPs of a tumour with purity {DEMO_PURITY}, estimated as {calls.purity}, "
        f"{called[truth].mean():.2%} of those with LOH were found, and {called[~truth].mean():.2%} of the others were "
        "called wrongly."
    )


def _write_simulation(simulated: "SimulatedPair | SimulatedTumor", folder: Path) -> None:
    from genofactor.io.loh import write_bed
    from genofactor.io.table import write_table

    write_table(simulated.table, folder / "pair.tsv")
    write_table(simulated.table[["chrom", "pos"]].assign(loh=simulated.loh), folder / "truth.tsv")
    write_bed(simulated.regions, simulated.regions["kind"], folder / "truth.bed")
