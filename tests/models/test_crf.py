import itertools

import pytest
import torch
import torchcrf
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import genofactor as gf


@given(st.integers(0, 2**31), st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_values_gradients_and_paths_equal_pytorch_crf(seed, lengths):
    torch.manual_seed(seed)
    peer, crf = torchcrf.CRF(3, batch_first=True).double(), gf.CRF(3).double()
    crf.load_state_dict(peer.state_dict())
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    emissions = torch.randn(*mask.shape, 3, dtype=torch.float64, requires_grad=True)
    labels, weights = torch.randint(3, mask.shape), torch.randn(len(lengths), dtype=torch.float64)
    padded = emissions.masked_fill(~mask[..., None], torch.nan)

    expected = peer(emissions, labels, mask, reduction="none")
    found = crf.log_likelihood(padded, labels.masked_fill(~mask, 99), lengths)
    assert_close(found, expected)
    assert_close(
        torch.autograd.grad(found @ weights, [emissions, *crf.parameters()]),
        torch.autograd.grad(expected @ weights, [emissions, *peer.parameters()], materialize_grads=True),
    )
    assert [path[path >= 0].tolist() for path in crf.decode(padded, mask)] == peer.decode(emissions, mask)


def test_partial_labels_sum_over_their_completions():
    torch.manual_seed(0)
    crf, emissions = gf.CRF(3), torch.randn(1, 4, 3)
    completions = torch.tensor([[2, a, 0, b] for a, b in itertools.product(range(3), repeat=2)])
    expected = crf(emissions.expand(9, 4, 3), completions).logsumexp(0)
    assert_close(crf(emissions, torch.tensor([[2, -1, 0, -100]]))[0], expected)
    assert crf(emissions, torch.full((1, 4), -1)) == 0


def test_forbidden_moves_never_occur_and_training_stays_finite():
    torch.manual_seed(0)
    outside, inside = 0, 2
    forbidden, only_inside = torch.zeros(3, 3, dtype=torch.bool), torch.arange(3) == inside
    forbidden[outside, inside] = True
    crf = gf.CRF(3, forbidden=forbidden, forbidden_start=only_inside, forbidden_end=torch.arange(3) == 1)
    emissions, lengths = 5 * torch.randn(50, 12, 3), torch.randint(1, 13, (50,))
    paths = crf.decode(emissions, lengths)
    assert not ((paths[:, :-1] == outside) & (paths[:, 1:] == inside)).any()
    assert not crf.marginals(emissions, lengths)[:, 0, inside].any()
    assert (paths[torch.arange(50), lengths - 1] != 1).all()
    crf(emissions, paths, lengths).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in crf.parameters())
    assert crf(emissions[:1, :2], torch.tensor([[outside, inside]])) == -torch.inf


@pytest.mark.parametrize(
    ("emissions", "lengths", "reason"),
    [
        (torch.zeros(2, 4, 5), None, r"axes \(batch, T, 3\)"),
        (torch.zeros(2, 4, 3), [4, 0], "from 1 to 4"),
        (torch.zeros(1, 4, 3), torch.tensor([[True, False, True, True]]), "mask has a gap"),
    ],
)
def test_a_mistake_is_named(emissions, lengths, reason):
    with pytest.raises(gf.InputError, match=reason):
        gf.CRF(3).decode(emissions, lengths)


def test_numpy_input_gives_the_same_and_fractional_labels_are_not_rounded():
    crf, emissions, labels = gf.CRF(2), torch.randn(1, 3, 2), torch.tensor([[0, 1, 1]])
    assert_close(crf(emissions.numpy(), labels.numpy(), [2]), crf(emissions, labels, [2]))
    with pytest.raises(gf.InputError, match="whole numbers"):
        crf(emissions, labels * 0.9, [2])
