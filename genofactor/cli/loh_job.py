"""One pair from its file to its results: the work of ``loh call``, and of each row of ``loh cohort``."""

import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from genofactor.cli.options import Step, load_factors
from genofactor.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from genofactor.models.loh.calls import LOHCalls
    from genofactor.models.loh.summary import Summary
    from genofactor.pair import Pair

FACTORS = ("transition", "emission", "evidence")

_PLOTTING = threading.Lock()  # matplotlib's style is global, and a Dask worker may have several threads


@dataclass(frozen=True)
class Job:
    """What to call and how. ``name`` and ``key`` are a cohort's: the sample, and a digest of all that went in."""

    input: Path
    tumor: str | None = None
    normal: str | Path | None = None
    tumor_only: bool = False
    snp_map: Path | None = None
    genes: Path | None = None
    model: str | None = None
    purity: float | None = None
    ploidy: float | None = None
    sex: str | None = None
    factors: tuple[str, ...] = ()
    check: bool | None = None
    seed: int = 0
    report: bool = True
    name: str | None = None
    key: str | None = None

    def files(self) -> list[Path]:
        from genofactor.io.pair import normal_file

        return [file for file in (self.input, normal_file(self.normal), self.snp_map, self.genes) if file]

    def model_options(self) -> dict[str, Any]:
        given = {"name": self.model, "purity": self.purity, "ploidy": self.ploidy, "sex": self.sex, "check": self.check}
        definitions = load_factors(self.factors, FACTORS)
        for name, definition in definitions.items():
            if isinstance(definition, type) or not callable(definition):
                raise InputError(f"--factor {name} names no definition: give a function, or an instance of a module")
        return {key: value for key, value in given.items() if value is not None} | definitions

    def run(self, folder: Path, device: str, step: Step) -> "Summary":
        from genofactor.io.genes import read_genes

        self.model_options()  # a mistake in --factor or --genes shows before the long read
        genes = read_genes(self.genes) if self.genes else None
        step(f"Reading {self.input}")
        pair = self.read()
        step(f"Calling {len(pair):,} sites")
        calls = self.call(pair, device)
        step("Writing the results")
        return self.write(pair, calls, genes, folder)

    def read(self) -> "Pair":
        from genofactor.io.pair import read_pair

        pair = read_pair(
            self.input, tumor=self.tumor, normal=self.normal, tumor_only=self.tumor_only, snp_map=self.snp_map
        )
        pair.tumor_name = self.name or pair.tumor_name
        return pair

    def call(self, pair: "Pair", device: str) -> "LOHCalls":
        from genofactor.io.table import naming
        from genofactor.models.loh.default import choose_model

        with naming(self.input):
            return choose_model(pair, seed=self.seed, **self.model_options()).to(device).call(pair.to(device))

    def write(self, pair: "Pair", calls: "LOHCalls", genes: "pd.DataFrame | None", folder: Path) -> "Summary":
        from genofactor.io.loh import DECIMALS, write_calls
        from genofactor.io.output import write_json
        from genofactor.io.table import write_table
        from genofactor.models.loh.genes import gene_loh
        from genofactor.models.loh.summary import summarise

        write_calls(calls, pair.tumor_name, folder)
        if genes is not None:
            genes = gene_loh(calls, genes)
            write_table(genes, folder / "genes.tsv", decimals=DECIMALS)
        summary = summarise(pair, calls)
        origin = {"inputs": [file.name for file in self.files()], "factors": self.factors, "cohort_key": self.key}
        parameters = {name: value for name, value in calls.parameters.items() if name != "purity_grid"}  # for the plot
        write_json(folder / "summary.json", asdict(summary) | origin, parameters=parameters)
        if self.report:
            with _PLOTTING:
                from genofactor.report.loh import write_report

                write_report(folder / "report.html", pair, calls, summary, genes)
        return summary
