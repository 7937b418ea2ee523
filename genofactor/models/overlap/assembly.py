"""Maps: join contigs from the strongest evidence down, refine, then break at weak points and join again."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genofactor.models.overlap.layout import Layout, Links, best_join, cut_support, refine
from genofactor.models.overlap.links import Seeds, find_seeds, link
from genofactor.models.overlap.scorer import Scorer

JOIN_MARGIN = 1.0  # nats that a join needs beyond the log of the number of places where a clone could lie
FIRM_MULTIPLE = 3.0  # of the threshold, at onefold coverage: a cut with less support is a weak point
SEED_STAGES = (30.0, 12.0, -math.inf)  # log odds; contigs are refined after each stage
REASSEMBLIES = 2


@dataclass(frozen=True, eq=False)
class CloneMap:
    """Clones laid out in contigs, the one with most clones first. A clone that joins nothing is a contig of its own.

    Attributes:
        clones: ``contig``, ``start``, ``end`` and ``clone``; 0-based and half-open, in order along each contig.
        cuts: A row for each gap between neighbours: ``contig``, ``position``, the ``left`` and ``right`` clone,
            ``support``, which is the summed score of the pairs that span it, in nats, and whether it is ``weak``.
        threshold: The support that a join needed.
    """

    clones: pd.DataFrame
    cuts: pd.DataFrame
    threshold: float

    @property
    def contigs(self) -> pd.DataFrame:
        """Each ``contig`` of two ``clones`` or more, with its ``length`` and number of ``weak_points``."""
        contigs = self.clones.groupby("contig", sort=False).agg(clones=("clone", "size"), length=("end", "max"))
        contigs = contigs[contigs.clones > 1]
        return contigs.assign(weak_points=self.cuts.groupby("contig").weak.sum()).reset_index()

    @property
    def weak_points(self) -> pd.DataFrame:
        """The cuts where the map is most likely to be wrong, weakest first."""
        return self.cuts[self.cuts.weak].drop(columns="weak").sort_values("support", ignore_index=True)


class Contigs:
    """A layout under construction, at first with each clone alone.

    Attributes:
        members: Each contig's clones in order of position, by the contig's number, which is one of its clones.
    """

    def __init__(self, links: Links) -> None:
        count = len(links.half)
        self.links, self.longest = links, 2 * links.half.max()
        self.layout = Layout(np.arange(count), np.zeros(count))
        self.members = dict(enumerate(np.arange(count)[:, None]))

    def join(self, seeds: Seeds, least: float, least_seed: float) -> None:
        """Join contigs along each seed in turn, wherever their best placement scores ``least``; then refine them."""
        contig, centre = self.layout
        open_seeds = (seeds.log_odds >= least_seed) & (contig[seeds.a] != contig[seeds.b])
        grown = set()
        for a, b in zip(seeds.a[open_seeds].tolist(), seeds.b[open_seeds].tolist(), strict=True):
            if contig[a] == contig[b]:
                continue
            if len(self.members[contig[a]]) < len(self.members[contig[b]]):
                a, b = b, a
            fixed, moved = self.members[contig[a]], self.members[contig[b]]
            score, sign, shift = best_join(self.links, self.layout, fixed, moved, a, b, self.longest)
            if score >= least:
                del self.members[contig[b]]
                centre[moved], contig[moved] = sign * centre[moved] + shift, contig[a]
                joined = np.concatenate([fixed, moved])
                self.members[contig[a]] = joined[centre[joined].argsort(kind="stable")]
                grown.add(contig[a])
        for number in grown & self.members.keys():
            refine(self.links, self.layout, self.members[number], self.longest)

    def split(self, least_cut: float, least_clone: float) -> None:
        """Take out each clone that scores too little where it lies, and break at each cut with too little support."""
        for number in [number for number, clones in self.members.items() if len(clones) > 1]:
            clones = self.members.pop(number)
            held = refine(self.links, self.layout, clones, self.longest) >= least_clone
            pieces = np.split(clones[held], np.flatnonzero(self.support(clones[held]) < least_cut) + 1)
            for piece in filter(len, [*pieces, *clones[~held, None]]):
                self.members[piece[0]], self.layout.contig[piece] = piece, piece[0]

    def support(self, clones: np.ndarray) -> np.ndarray:
        return cut_support(self.links, self.layout, clones, self.longest)


def assemble(scorer: Scorer, names: pd.Index, rows: np.ndarray, weak: np.ndarray) -> CloneMap:
    """Build a map.

    Args:
        scorer: The fitted model.
        names: ``(clones,)`` labels.
        rows: The order in which clones break ties.
        weak: ``(clones,)`` clones that need firmer evidence.
    """
    seeds = find_seeds(scorer, rows.argsort(), weak)
    contigs = Contigs(link(scorer, seeds, rows))
    threshold = math.log(scorer.genome_in_clones) + JOIN_MARGIN
    # Deeper coverage counts one chance likeness in more pairs.
    firm = FIRM_MULTIPLE * math.sqrt(max(scorer.coverage, 1)) * threshold
    for attempt in range(1 + REASSEMBLIES):
        if attempt:
            contigs.split(firm, threshold)
        for least_seed in SEED_STAGES:
            contigs.join(seeds, firm, least_seed)
        for least in (math.sqrt(firm * threshold), threshold):
            contigs.join(seeds, least, -math.inf)
    contigs.split(threshold, threshold)
    return _tabulate(contigs, names[rows], threshold, firm)


def _tabulate(contigs: Contigs, names: pd.Index, threshold: float, firm: float) -> CloneMap:
    half, centre = contigs.links.half, contigs.layout.centre
    members = sorted(contigs.members.values(), key=lambda clones: (-len(clones), clones.min()))
    clones, sizes = np.concatenate(members), [len(clones) for clones in members]
    number = np.repeat(np.arange(len(members)), sizes)
    starts = pd.Series(centre[clones] - half[clones])
    starts = (starts - starts.groupby(number).transform("min")).round().to_numpy(int)
    ends = starts + np.round(2 * half[clones]).astype(int)
    contig = np.char.add("ctg", (number + 1).astype(str))
    placed = pd.DataFrame({"contig": contig, "start": starts, "end": ends, "clone": names[clones]})
    (left,) = np.nonzero(number[:-1] == number[1:])
    support = np.concatenate([np.empty(0), *(contigs.support(clones) for clones in members if len(clones) > 1)])
    cuts = {
        "contig": contig[left],
        "position": (starts[left + 1] + ends[left]) // 2,
        "left": names[clones[left]],
        "right": names[clones[left + 1]],
        "support": support,
        "weak": support < firm,
    }
    return CloneMap(placed.iloc[np.lexsort((starts, number))].reset_index(drop=True), pd.DataFrame(cuts), threshold)
