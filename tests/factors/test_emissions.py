import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import genofactor as gf
from genofactor.factors.emissions import LOSS, RET, observations, table3
from genofactor.factors.local_evidence import best_window


def test_table_3_has_the_papers_values():
    table = table3(torch.tensor(0.3, dtype=torch.float64), 0.02, 0.04)
    assert table[:, RET].tolist() == pytest.approx([0.6588, 0.0252, 0.2828, 0.0332, 0.692, 0.308, 0.684, 0.316, 1])
    assert table[:, LOSS].tolist() == pytest.approx([0.66432, 0.29568, 0.01232, 0.02768, 0.692, 0.308, 0.96, 0.04, 1])


def test_calls_map_to_the_states_of_table_2():
    states = {"AA AA": 1, "BB AA": 1, "AB AA": 2, "AB BB": 2, "AB AB": 3, "BB AB": 4, "AA NC": 5, "AB NC": 6}
    states |= {"NC BB": 7, "NC AB": 8, "NC NC": 9}
    frame = pd.DataFrame([calls.split() for calls in states], columns=["normal", "tumor"])
    assert (observations(gf.Pair(frame.assign(chrom="1", pos=frame.index + 1))) + 1).tolist() == list(states.values())


def test_haldane_follows_the_papers_formula():
    theta, rho = 1 - torch.e ** (-2 * 3e6 / 1e7), 0.2
    expected = [[1 - theta * rho, theta * rho], [theta * (1 - rho), 1 - theta * (1 - rho)]]
    jump = gf.haldane(torch.tensor([3_000_000]), torch.tensor([1 - rho, rho]))
    assert_close(jump.dense().exp(), torch.tensor([expected]))


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 7), st.integers(0, 2**31))
def test_the_best_window_is_the_best_of_all_full_windows_in_the_chromosome(lengths, size, seed):
    emission = torch.randn(sum(lengths), 2, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    emission[emission > 1.5] = -torch.inf
    expected = []
    for chromosome in emission.split(lengths):
        width = min(size, len(chromosome))
        windows = {first: chromosome[first : first + width].sum(0) for first in range(len(chromosome) - width + 1)}
        for site in range(len(chromosome)):
            expected.append(torch.stack([w for first, w in windows.items() if first <= site < first + width]).amax(0))
    assert_close(best_window(emission, torch.tensor(lengths), size=size), torch.stack(expected))
