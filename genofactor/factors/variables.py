"""Arrays of discrete variables, and selections from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor

from genofactor.errors import InputError
from genofactor.factors.tensors import as_tensor

Index: TypeAlias = int | slice | Sequence[int] | np.ndarray | Tensor
Role: TypeAlias = Literal["all", "first", "last", "left", "right"]


@dataclass(frozen=True, eq=False, repr=False)
class Variables:
    """An array of variables that share their states, as one or more chains laid end to end.

    Attributes:
        name: Its name in the graph.
        lengths: Variables in each chain.
        states: The name of each state.
        scalar: Whether this is a lone variable, whose tables and results have no variable axis.
    """

    name: str
    lengths: np.ndarray
    states: tuple[str, ...]
    scalar: bool = False

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"Variables({self.name!r}, {len(self)} x {len(self.states)} states)"

    def __getitem__(self, index: Index) -> "Selection":
        """Select by position, slice, index tensor or mask. An integer drops the variable axis."""
        if isinstance(index, slice):
            span = range(len(self))[index]
            return Selection(self, span.start + span.step * torch.arange(len(span)))
        chosen = as_tensor(index).cpu()
        if chosen.dtype == torch.bool and chosen.shape == (len(self),):
            return Selection(self, chosen.nonzero()[:, 0])
        if chosen.numel() and (chosen.is_floating_point() or chosen.dtype == torch.bool):
            raise InputError(f"select from {self.name!r} with integers, a slice or a mask of {len(self)} entries")
        if ((chosen < -len(self)) | (chosen >= len(self))).any():
            raise IndexError(f"{self.name!r} has {len(self)} variables, and an index lies outside them")
        return Selection(self, chosen.long().flatten() % len(self), scalar=chosen.ndim == 0)

    @cached_property
    def _count(self) -> int:
        return int(self.lengths.sum())

    @property
    def starts(self) -> np.ndarray:
        """Position of each chain's first variable."""
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def all(self) -> "Selection":
        """Every variable."""
        return Selection(self, "all", scalar=self.scalar)

    @property
    def first(self) -> "Selection":
        """The first variable of each chain."""
        return Selection(self, "first")

    @property
    def last(self) -> "Selection":
        """The last variable of each chain."""
        return Selection(self, "last")

    @property
    def neighbours(self) -> tuple["Selection", "Selection"]:
        """The left and right ends of every neighbouring pair. No pair crosses from one chain to the next."""
        return Selection(self, "left"), Selection(self, "right")


@dataclass(frozen=True, eq=False)
class Selection:
    """Some variables of one array, in order.

    Attributes:
        variables: The array.
        chosen: Positions, or the name of a regular pattern, which engines recognise without listing it.
        scalar: Whether it was chosen by one integer, and so has no variable axis.
    """

    variables: Variables
    chosen: Tensor | Role
    scalar: bool = False

    def __len__(self) -> int:
        if isinstance(self.chosen, Tensor):
            return len(self.chosen)
        count, chains = len(self.variables), len(self.variables.lengths)
        return {"all": count, "first": chains, "last": chains}.get(self.chosen, count - chains)

    @property
    def role(self) -> Role | None:
        """The regular pattern that this selection follows, if it was made as one."""
        return None if isinstance(self.chosen, Tensor) else self.chosen

    @cached_property
    def index(self) -> Tensor:
        """``(selected,)`` positions in the array, on the CPU."""
        if isinstance(self.chosen, Tensor):
            return self.chosen
        if self.chosen == "all":
            return torch.arange(len(self.variables))
        firsts = self.variables.starts
        lasts = firsts + self.variables.lengths - 1
        if self.chosen in ("first", "last"):
            return torch.from_numpy(firsts if self.chosen == "first" else lasts)
        return torch.from_numpy(np.delete(np.arange(len(self.variables)), lasts if self.chosen == "left" else firsts))

    @cached_property
    def key(self) -> tuple[str, bytes]:
        """The array's name and the positions, in a form that can be hashed."""
        return self.variables.name, self.index.numpy().tobytes()

    def take(self, values: Tensor, axis: int) -> Tensor:
        """This selection's part of ``values``, whose ``axis`` runs over the whole array."""
        if self.role != "all":
            values = values.index_select(axis, self.index.to(values.device))
        return values.squeeze(axis) if self.scalar else values
