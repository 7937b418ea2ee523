import numpy as np
import pytest
from numba import njit

from genofactor.inference.chain import simd


@njit
def exp_and_log(values, exps, logs):
    like = simd.lane_numbers((0, 0, 0))
    for row in range(len(values)):
        simd.store(exps, row, simd.exp(simd.load(values, row, like)))
        simd.store(logs, row, simd.log(simd.load(exps, row, like)))


def test_exp_and_log_match_numpy_to_the_last_digits():
    values = np.concatenate([np.linspace(-707, 660, 30_000), np.linspace(-1, 1, 3000), [-np.inf, -1e9, 0]]).reshape(
        -1, 3
    )
    exps, logs = np.empty_like(values), np.empty_like(values)
    exp_and_log(values, exps, logs)
    np.testing.assert_allclose(exps, np.exp(values), rtol=1e-15)
    np.testing.assert_allclose(logs[:-1], np.log(exps[:-1]), rtol=1e-15)
    assert logs[-1].tolist() == pytest.approx([-np.inf, -np.inf, 0])
