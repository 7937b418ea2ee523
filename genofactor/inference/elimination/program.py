"""A tree as straight-line programs with one instruction: ``target = reduce(x · y)``.

Going up, a node's *inside* table is the join of its children's. Going down, a child's *outside* table is the join of
its parent's outside and its sibling's inside, and a leaf's marginal is the join of its own two.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genofactor.inference.elimination.layout_kernels import step_rounds
from genofactor.inference.elimination.tree import Tree


class Code(NamedTuple):
    """What the kernels read. A *slot* is a table in the arena; the first slots are the tree's nodes."""

    steps: np.ndarray  # (steps, 3) slots: target, x, y
    node: np.ndarray  # (slots,) the node whose scope a slot has
    offsets: np.ndarray  # (slots + 1,) where each slot starts in the arena
    scopes: np.ndarray
    states: np.ndarray
    leaves: int
    marginals: int  # the first so many leaves get a marginal, in the last slots


@dataclass(frozen=True, eq=False)
class Program:
    """An upward sweep, then a downward one to the first ``marginals`` leaves."""

    tree: Tree
    marginals: int

    @cached_property
    def _node(self) -> np.ndarray:
        nodes, leaves = len(self.tree.scopes), len(self.tree.children) + 1
        wanted = np.arange(self.marginals)
        inner = np.arange(leaves, nodes - 1 if self.marginals else 0)
        return np.concatenate([np.arange(nodes), inner, wanted, wanted])

    @cached_property
    def entries(self) -> float:
        """Size of the arena for one row. It is known before anything of that size is made."""
        return float(self.tree.sizes[self._node].sum())

    @cached_property
    def code(self) -> Code:
        children, nodes, slots = self.tree.children, len(self.tree.scopes), len(self._node)
        leaves = len(children) + 1
        parents = np.arange(leaves, nodes)
        outside = np.full(nodes, -1)
        outside[self._node[nodes : slots - self.marginals]] = np.arange(nodes, slots - self.marginals)
        outside[-1] = leaves - 1  # nothing lies outside the root, and the last leaf is the unit
        down = np.column_stack([outside[children.ravel()], outside[parents].repeat(2), children[:, ::-1].ravel()])
        wanted = np.arange(self.marginals)
        steps = [
            np.column_stack([parents, children]),
            down[down[:, 0] >= 0][::-1],
            np.column_stack([slots - self.marginals + wanted, wanted, outside[wanted]]),
        ]
        offsets = np.append(0, self.tree.sizes.astype(np.int64)[self._node].cumsum())
        return Code(
            np.concatenate(steps), self._node, offsets, self.tree.scopes, self.tree.states, leaves, self.marginals
        )


class Plan:
    """A tree with its programs, each made when first needed."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._programs: dict[int, Program] = {}

    def program(self, marginals: int = 0) -> Program:
        if marginals not in self._programs:
            self._programs[marginals] = Program(self.tree, marginals)
        return self._programs[marginals]

    @cached_property
    def depth(self) -> int:
        """Rounds of an upward sweep."""
        nodes = len(self.tree.scopes)
        steps = np.column_stack([np.arange(nodes // 2 + 1, nodes), self.tree.children])
        return int(step_rounds(steps, nodes).max(initial=0))
