"""The search for a cheap contraction tree, with effort in proportion to what a sweep would cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from genofactor.errors import InputError
from genofactor.inference.elimination import tree_kernels as kernels
from genofactor.inference.elimination.layout_kernels import nearest
from genofactor.inference.elimination.order_kernel import WIDEST, min_fill

TERMS_PER_MOVE = 40  # the search stops when it has taken about as long as one sweep for marginals
MOST_MOVES = 50_000_000  # a few seconds; counted rather than timed, so that plans are repeatable
FEWEST_PASSES, PASSES_PER_RESTART = 16, 128
HOTTEST, COLDEST = 0.3, 0.02  # a move that doubles its cost is taken with chance 2^(-1 / temperature)
PROBED_VARIABLES = 15_000  # a patch of a grid this large is already too wide
SLACK = 4  # variables by which annealing may widen a table on its way


@dataclass(frozen=True, eq=False)
class Tree:
    """An order of pairwise joins, laid out as ``tree_kernels`` describes.

    Attributes:
        children: ``(leaves - 1, 2)`` the nodes that each inner node joins. Both come before it.
        scopes: ``(nodes, width)`` variables of each node's table. The first varies fastest.
        states: ``(variables + 1,)`` number of states.
    """

    children: np.ndarray
    scopes: np.ndarray
    states: np.ndarray

    @cached_property
    def _measures(self) -> tuple[np.ndarray, np.ndarray]:
        return kernels.measure(self.children, self.scopes, self.states)

    @property
    def sizes(self) -> np.ndarray:
        """``(nodes,)`` entries of each table."""
        return self._measures[0]

    @cached_property
    def cost(self) -> float:
        """Time of an upward sweep, in terms."""
        sizes, terms = self._measures
        return float(terms.sum() + kernels.WRITE_COST * sizes.sum())

    @property
    def width(self) -> int:
        """The most variables in a table."""
        return int((self.scopes.min(0) < len(self.states) - 1).sum())


class Search:
    """Finds trees over the tables that a ``(leaves, variables)`` sparse matrix describes."""

    def __init__(self, incidence: csr_array, states: np.ndarray) -> None:
        self.incidence = incidence
        self.states = np.append(states, 1)
        by_variable = incidence.tocsc()
        self.first, self.holders = by_variable.indptr.astype(np.int64), by_variable.indices.astype(np.int64)

    def cheapest(self) -> Tree:
        """Min-fill, then annealing runs of doubling length, from fresh orders and from the best so far."""
        rng = np.random.default_rng(0)
        best = None if self._has_wide_part() else self._greedy(np.ones(len(self.states) - 1))
        if best is None:
            raise InputError(
                f"the graph is too large for exact inference: it needs a table over more than {WIDEST} variables "
                f"(2^{WIDEST} entries). Use the loopy method for an approximate answer"
            )
        joins = len(best.children)
        passes, moves = FEWEST_PASSES, 0
        while joins and (moves := moves + passes * joins) < min(best.cost / TERMS_PER_MOVE, MOST_MOVES):
            biases = rng.uniform(1, 2, (passes // PASSES_PER_RESTART, len(self.states) - 1))
            fresh = sorted(filter(None, map(self._greedy, biases)), key=_cost)[:1]
            best = min(best, *(self._annealed(start, passes) for start in [best, *fresh]), key=_cost)
            moves += len(fresh) * passes * joins
            passes *= 2
        return best

    def balanced(self, tree: Tree) -> Tree:
        """A shallow tree, which does more work in far fewer rounds."""
        return self._tree(kernels.balanced(tree.children), 2 * tree.width)

    def _has_wide_part(self) -> bool:
        """Whether min-fill gives up on one neighbourhood of a large graph, which shows far sooner than on all of it."""
        if self.incidence.shape[1] < 10 * PROBED_VARIABLES or not self.incidence.nnz:
            return False
        starts, members = self.incidence.indptr, self.incidence.indices
        chosen = np.sort(
            nearest(members[len(members) // 2], PROBED_VARIABLES, self.first, self.holders, starts, members)
        )
        part = self.incidence[:, chosen]
        return Search(part[np.diff(part.indptr) > 0], self.states[chosen])._greedy(np.ones(len(chosen))) is None

    def _greedy(self, bias: np.ndarray) -> Tree | None:
        leaves, arity = self.incidence.shape[0], np.diff(self.incidence.indptr).max()
        order, widest = min_fill(self._scopes(leaves, arity).astype(np.int64), self.states[:-1].astype(float), bias)
        if widest > WIDEST:
            return None
        scopes = self._scopes(2 * leaves - 1, widest)
        return Tree(kernels.tree_from_order(order, self.first, self.holders, scopes, self.states), scopes, self.states)

    def _annealed(self, tree: Tree, passes: int) -> Tree:
        width = tree.width + SLACK
        scopes = np.full((len(tree.scopes) + 1, width + 1), len(self.states) - 1, np.int32)
        scopes[:-1, : tree.width] = tree.scopes[:, : tree.width]
        children = tree.children.copy()
        kernels.anneal(children, scopes, self.states, np.geomspace(HOTTEST, COLDEST, passes), passes)
        return self._tree(kernels.children_first(children), width)

    def _tree(self, children: np.ndarray, width: int) -> Tree:
        scopes = self._scopes(2 * len(children) + 1, width)
        kernels.fill_scopes(children, self.first, scopes)
        return Tree(children, scopes, self.states)

    def _scopes(self, nodes: int, width: int) -> np.ndarray:
        """Room for so many scopes, with the leaves' filled in."""
        scopes = np.full((nodes, width + 1), len(self.states) - 1, np.int32)
        arity = np.diff(self.incidence.indptr)
        scopes[: len(arity)][np.arange(width + 1) < arity[:, None]] = self.incidence.indices
        return scopes


def _cost(tree: Tree) -> float:
    return tree.cost
