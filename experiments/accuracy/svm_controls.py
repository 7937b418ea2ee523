"""Controls for ``FusedSVMCV``: a known gene, a planted probe, and labels that mean nothing."""

import numpy as np

import genofactor as gf
from experiments.cgh_cohorts import load
from experiments.measuring import print_table
from genofactor.models.svm.folds import make_splits
from genofactor.models.svm.nested import FUSED, assess

PLANTINGS, PLANTED_GAIN = 20, 1.0  # log2 ratio; a doubling, in every sample of one class
SHUFFLES = 20


def heaviest_erg_region() -> str:
    task = load("taylor_prad", "erg")
    region = gf.FusedSVMCV(**task.layout).fit(task.features, task.classes).regions_.iloc[0]
    return f"chr{region.chrom}, {region.probes} bin(s) from {region.start:,}"


def planted_probes(rng: np.random.Generator) -> str:
    task, found = load("horlings", "er"), 0
    for probe in rng.choice(task.features.shape[1], PLANTINGS, replace=False):
        classes, features = rng.permutation(task.classes), task.features.copy()
        features[:, probe] += PLANTED_GAIN * classes
        region = gf.FusedSVMCV(chromosomes=task.probes["chrom"]).fit(features, classes).regions_.iloc[0]
        found += region.start == region.end == probe
    return f"exactly the heaviest region in {found} of {PLANTINGS}"


def shuffled_auc(rng: np.random.Generator) -> str:
    task, aucs = load("horlings", "er"), []
    for _ in range(SHUFFLES):
        classes = rng.permutation(task.classes)
        found = assess(gf.FusedSVMCV(**task.layout), task.features, classes, make_splits(5, classes, None, 0))
        aucs.append(found.accuracy[FUSED])
    values, claims = [each.auc for each in aucs], sum(each.auc_low > 0.5 for each in aucs)
    error = np.std(values, ddof=1) / np.sqrt(SHUFFLES)
    return f"AUC {np.mean(values):.3f} ± {error:.3f} (standard error); interval above 0.5 in {claims} of {SHUFFLES}"


def main() -> None:
    rng = np.random.default_rng(0)
    rows = [
        ["heaviest region for ERG fusion in prostate tumours", heaviest_erg_region()],
        ["one probe raised by 1 in a random class of breast tumours", planted_probes(rng)],
        ["shuffled labels on breast tumours", shuffled_auc(rng)],
    ]
    print_table(["control", "result"], rows)


if __name__ == "__main__":
    main()
