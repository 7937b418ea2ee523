"""Which model suits which input."""

import inspect
from collections.abc import Iterable
from typing import Any, overload

import torch

from genofactor.errors import InputError
from genofactor.models.loh.base import LOHModel
from genofactor.models.loh.baselines import HMM, NearestNeighbour, SameBoundary, Table1
from genofactor.models.loh.calls import LOHCalls
from genofactor.models.loh.crp import CRP
from genofactor.models.loh.fitted import FittedCRP
from genofactor.pair import Pair

MODELS: dict[str, type[LOHModel]] = {
    model.name: model for model in (FittedCRP, CRP, HMM, Table1, NearestNeighbour, SameBoundary)
}


def choose_model(pair: Pair, name: str | None = None, *, seed: int = 0, **options: Any) -> LOHModel:
    """The model of that name, or the default for what the pair holds.

    Args:
        pair: The input.
        name: A key of ``MODELS``.
        seed: For a model that draws random numbers.
        options: Definitions and settings for the model. One given as None keeps its default.
    """
    name = name or FittedCRP.name
    if name not in MODELS:
        raise InputError(f"there is no model {name!r}: choose from {', '.join(MODELS)}")
    accepted = _options_of(MODELS[name])
    given = {option: value for option, value in options.items() if value is not None}
    if unknown := sorted(given.keys() - accepted):
        raise InputError(f"the {name} model takes no {unknown[0]!r}; it takes {', '.join(sorted(accepted))}")
    return MODELS[name](**given, **({"seed": seed} if "seed" in accepted else {}))


@overload
def call_loh(pairs: Pair, *, device: torch.device | str | None = None, **options: Any) -> LOHCalls: ...
@overload
def call_loh(pairs: Iterable[Pair], *, device: torch.device | str | None = None, **options: Any) -> list[LOHCalls]: ...
def call_loh(
    pairs: Pair | Iterable[Pair], *, device: torch.device | str | None = None, **options: Any
) -> LOHCalls | list[LOHCalls]:
    """Call LOH in a pair, or in each of several, with the default model for its data.

    Args:
        pairs: The input.
        device: Where to compute; by default, where each pair's tensors are.
        options: Definitions and settings for the model.
    """
    if not isinstance(pairs, Pair):
        return [call_loh(pair, device=device, **options) for pair in pairs]
    model = choose_model(pairs, **options)
    return model.call(pairs) if device is None else model.to(device).call(pairs.to(device))


def _options_of(model: type[LOHModel]) -> set[str]:
    parameters = (inspect.signature(kind).parameters.values() for kind in model.__mro__ if issubclass(kind, LOHModel))
    return {parameter.name for own in parameters for parameter in own if parameter.kind is parameter.KEYWORD_ONLY}
