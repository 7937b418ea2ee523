import numpy as np
import pandas as pd
import pytest

from genofactor.errors import InputError
from genofactor.simulate.clones import map_errors, simulate_clones


def test_without_noise_a_fingerprint_says_which_probes_the_clones_sequence_holds():
    genome = "".join(np.random.default_rng(0).choice(list("ACGT"), 3000))
    library = simulate_clones(genome.encode(), clone_length=200, probes=40, probe_length=4, miss=0, spurious=0)
    both = [
        genome[a:b] + " " + genome[a:b].translate(str.maketrans("ACGT", "TGCA"))[::-1]
        for a, b, _ in library.truth.values
    ]
    assert library.fingerprints.to_numpy().tolist() == [
        [probe in text for probe in library.fingerprints] for text in both
    ]


def test_the_base_scenario_has_its_stated_share_of_hits_and_repeats():
    library = simulate_clones(failed=0.2)
    shares = library.fingerprints.mean(axis=1).groupby(library.truth.failed)
    assert shares.size().tolist() == [200, 50]
    assert shares.mean()[False] == pytest.approx(1 - 0.95 * np.exp(-1), abs=0.01) and shares.max()[True] < 0.4
    assert library.fingerprints.equals(simulate_clones(failed=0.2).fingerprints)


@pytest.mark.parametrize(
    "options", [{"genome": 100}, {"miss": 1.5}, {"probe_length": 2}, {"genome": 10**12}, {"coverage": np.nan}]
)
def test_impossible_scenarios_are_refused(options):
    with pytest.raises(InputError):
        simulate_clones(**options)


def test_map_errors_allow_a_reversed_contig_and_count_a_jump():
    starts = np.array([0, 30, 60, 500, 540, 900])
    truth = pd.DataFrame({"start": starts, "end": starts + 100}, list("abcdef"))
    mapped = np.array([0, 40, 90, 120, 156, 0])
    errors = map_errors(
        pd.DataFrame({"contig": list("111112"), "start": mapped, "end": mapped + 100, "clone": list("edcbaf")}), truth
    )
    assert (errors.big_errors, errors.mean_error, errors.worst_error, errors.contigs, errors.alone) == (1, 2, 390, 1, 1)
