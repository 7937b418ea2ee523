"""One pair's calls in a few figures."""

from dataclasses import dataclass

from genofactor.models.loh.calls import LOHCalls
from genofactor.models.loh.hrd import hrd_loh
from genofactor.pair import Pair


@dataclass(frozen=True)
class Summary:
    """``loh_fraction`` is ``loh_bases`` over ``callable_bases``, the length of all segments but the unknown."""

    tumor: str
    normal: str | None
    model: str
    purity: float | None
    ploidy: float | None
    loh_fraction: float | None
    loh_bases: int
    callable_bases: int
    loh_segments: int
    hrd_loh: int
    sites: int
    informative_sites: int
    skipped: dict[str, int]
    notes: list[str]

    def answer(self) -> str:
        """The result in a sentence."""
        if self.loh_fraction is None:
            return "No part of the genome has enough informative sites for a call."
        length = f"{self.callable_bases / 1e6:,.0f} Mb" if self.callable_bases >= 1e7 else f"{self.callable_bases:,} bp"
        if not self.loh_segments:
            return f"No LOH was found in the {length} that could be called."
        return (
            f"LOH covers {self.loh_fraction:.1%} of the {length} that could be called, "
            f"in {self.loh_segments:,} segment{'s' * (self.loh_segments > 1)}."
        )


def summarise(pair: Pair, calls: LOHCalls) -> Summary:
    known = calls.segments[calls.segments["state"] != "unknown"]
    lengths, lost = known["end"] - known["start"] + 1, known["loh"].astype(bool)
    loh_bases, callable_bases = int(lengths[lost].sum()), int(lengths.sum())
    return Summary(
        tumor=pair.tumor_name,
        normal=pair.normal_name,
        model=calls.model,
        purity=calls.purity,
        ploidy=calls.ploidy,
        loh_fraction=loh_bases / callable_bases if callable_bases else None,
        loh_bases=loh_bases,
        callable_bases=callable_bases,
        loh_segments=int(lost.sum()),
        hrd_loh=hrd_loh(calls.segments),
        sites=len(pair),
        informative_sites=int(calls.informative.sum()),
        skipped=dict(pair.skipped),
        notes=list(calls.notes),
    )
