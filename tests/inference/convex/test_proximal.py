import copy
import io

import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso

import genofactor as gf
from genofactor.factors.penalties import L1, Fusion


def test_a_users_own_loop_finds_the_lasso():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 8))
    y = X[:, 0] - 2 * X[:, 3] + 5
    layer = torch.nn.Linear(8, 1, dtype=torch.float64)
    groups = [{"params": [layer.weight]}, {"params": [layer.bias], "penalty": None}]
    optimizer = gf.ProximalSubgradient(groups, lr=0.3, penalty=L1(0.2))

    def closure():
        optimizer.zero_grad()
        loss = (layer(torch.tensor(X))[:, 0] - torch.tensor(y)).square().mean() / 2
        loss.backward()
        return loss

    losses = [optimizer.step(closure).item() for _ in range(200)]
    lasso = Lasso(0.2, tol=1e-12).fit(X, y)
    assert losses[-1] < losses[0] and layer.weight.count_nonzero() == 2
    np.testing.assert_allclose(
        [*layer.weight[0].tolist(), layer.bias.item()], [*lasso.coef_, lasso.intercept_], atol=1e-8
    )


def test_it_follows_a_scheduler_and_survives_a_checkpoint_and_a_copy():
    w = torch.nn.Parameter(torch.tensor([0.0, 1.0]))
    optimizer = gf.ProximalSubgradient([w], lr=0.2, penalty=Fusion())
    torch.optim.lr_scheduler.ConstantLR(optimizer, factor=0.5)
    torch.save(optimizer.state_dict(), file := io.BytesIO())
    resumed = gf.ProximalSubgradient([w], lr=9.0, penalty=Fusion())
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    w.grad = torch.zeros(2)
    resumed.step()
    torch.testing.assert_close(w.data, torch.tensor([0.1, 0.9]))
    assert isinstance(copy.deepcopy(resumed).group_penalties[0], Fusion)


@pytest.mark.parametrize("options", [{"lr": -1.0}, {"penalty": abs}])
def test_bad_settings_are_refused(options):
    with pytest.raises(gf.InputError):
        gf.ProximalSubgradient([torch.zeros(1)], **options)
