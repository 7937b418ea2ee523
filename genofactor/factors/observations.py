"""Evidence: which variables were observed, and in which states."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from genofactor.errors import InputError
from genofactor.factors.graph import FactorGraph
from genofactor.factors.tensors import as_tensor
from genofactor.factors.variables import Selection, Variables

States: TypeAlias = str | int | Sequence[str] | Sequence[int] | np.ndarray | Tensor
Evidence: TypeAlias = Mapping[Any, States]  # keys are variables, selections or names
Observations: TypeAlias = dict[str, Tensor]  # array name -> (..., variables) state indices
UNOBSERVED = -1


def observe(graph: FactorGraph, evidence: Evidence | None) -> Observations:
    """Evidence as users give it, checked, as one tensor of state indices for each observed array.

    Any negative index means unobserved, so the padding label −100 does too; all come back as ``UNOBSERVED``.
    """
    if not isinstance(evidence, Mapping | None):
        raise InputError(f"evidence maps variables to states, as in {{z: states}}, and is no {type(evidence).__name__}")
    observations: Observations = {}
    device = graph.device
    for target, states in (evidence or {}).items():
        selection = graph.select(target)
        name = selection.variables.name
        observed = state_indices(selection, states).to(device)
        if name in observations:
            _require_agreement(name, observations[name], observed)
            observed = torch.maximum(observations[name], observed)
        observations[name] = observed
    return observations


def state_indices(selection: Selection, states: States) -> Tensor:
    """``(..., variables)`` states of the selection's whole array, ``UNOBSERVED`` outside the selection."""
    variables = selection.variables
    if isinstance(states, str) and selection.role == "all":  # the usual evidence for a network, so kept cheap
        return torch.full((len(variables),), _state_index(variables, states))
    indices = _indices(variables, states)
    # An array of one variable takes a bare column of rows too, since nothing else could be meant.
    if selection.scalar or indices.ndim == 0 or (len(selection) == 1 and indices.shape[-1] != 1):
        indices = indices[..., None].expand(*indices.shape, len(selection))
    if indices.shape[-1] != len(selection):
        raise InputError(
            f"states for {variables.name!r} have shape {tuple(indices.shape)}, but the last axis must have one "
            f"entry for each of the {len(selection)} variables, with -1 for an unobserved one"
        )
    if selection.role == "all":
        return indices
    whole = indices.new_full((*indices.shape[:-1], len(variables)), UNOBSERVED)
    places = selection.index.to(indices.device).expand_as(indices)
    whole.scatter_reduce_(-1, places, indices, "amax")  # a selection may name a variable twice
    _require_agreement(variables.name, indices, whole.gather(-1, places))
    return whole


def indicator(observed: Tensor, states: int, dtype: torch.dtype) -> Tensor:
    """``(..., S)`` log-potentials that rule out every state but the observed one."""
    ruled_out = (observed[..., None] != torch.arange(states, device=observed.device)) & (observed[..., None] >= 0)
    return torch.zeros(ruled_out.shape, dtype=dtype, device=observed.device).masked_fill_(ruled_out, -torch.inf)


def _require_agreement(name: str, one: Tensor, other: Tensor) -> None:
    if ((one >= 0) & (other >= 0) & (one != other)).any():
        raise InputError(f"the evidence gives a variable of {name!r} two different states")


def _indices(variables: Variables, states: States) -> Tensor:
    if not isinstance(states, Tensor) and (given := np.asarray(states)).dtype.kind in "UO":
        names = given.ravel().tolist()
        index_of = {name: _state_index(variables, str(name)) for name in dict.fromkeys(names)}
        return torch.from_numpy(np.fromiter(map(index_of.get, names), np.int64).reshape(given.shape))
    indices = as_tensor(states)
    if indices.is_floating_point():
        raise InputError(f"states for {variables.name!r} must be names or whole numbers, not {indices.dtype}")
    indices = indices.long()
    if indices.numel() and (highest := int(indices.max())) >= len(variables.states):
        raise InputError(f"{variables.name!r} has states 0 to {len(variables.states) - 1}, so {highest} is not one")
    return indices.clamp(min=UNOBSERVED)


def _state_index(variables: Variables, name: str) -> int:
    if name not in variables.states:
        raise InputError(f"{variables.name!r} has no state {name!r}; it has {', '.join(variables.states)}")
    return variables.states.index(name)
