"""A prefix tree of token sequences, so that a shared prefix is computed once."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

_BLOCK = 256
"""A node lists its ancestors only within a block of this many depths, so memory stays linear."""


class Tree:
    """A forest of tries. Nodes are numbered as they are added, so parents come before children.

    A root holds no token, and its number is negative.
    """

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self._tails: list[NDArray[np.int32]] = []
        """For each node, the end of its path that lies in its own block."""
        self._roots = 0
        self._children: dict[tuple[int, int], int] = {}

    def root(self) -> int:
        self._roots += 1
        return -self._roots

    def add(self, tokens: Iterable[int], after: int) -> int:
        """Add tokens after a node, reusing the nodes that exist, and return the last node."""
        node = after
        for token in tokens:
            if (node, token) not in self._children:
                self._children[node, token] = self._add_node(token, node)
            node = self._children[node, token]
        return node

    def _add_node(self, token: int, after: int) -> int:
        node = len(self.tokens)
        self.tokens.append(token)
        self.parents.append(after)
        self.depths.append(self.depth(after) + 1)
        own = np.array([node], np.int32)
        starts_a_block = self.depths[node] % _BLOCK == 0
        self._tails.append(own if starts_a_block else np.concatenate([self._tails[after], own]))
        return node

    def path(self, node: int) -> NDArray[np.int32]:
        """Return a node's ancestors, from the first token on, followed by the node."""
        blocks = []
        while node >= 0:
            blocks.append(self._tails[node])
            node = self.parents[blocks[-1][0]]
        return np.concatenate([np.empty(0, np.int32), *reversed(blocks)])

    def depth(self, node: int) -> int:
        return self.depths[node] if node >= 0 else -1

    def reach(self, nodes: Iterable[int]) -> set[int]:
        """Return the nodes together with all of their ancestors."""
        reached = np.zeros(len(self.tokens), dtype=bool)
        for node in nodes:
            reached[self.path(node)] = True
        return set(np.flatnonzero(reached).tolist())

    def visible(self, nodes: Sequence[int], among: Sequence[int]) -> NDArray[np.bool_]:
        """Return a mask of the nodes in `among` that each node attends to: itself and ancestors."""
        columns = np.full(len(self.tokens), len(among))  # a spare column takes all other nodes
        columns[list(among)] = np.arange(len(among))
        sees = np.zeros((len(nodes), len(among) + 1), dtype=bool)
        rows: dict[int, int] = {}
        for row, node in enumerate(nodes):
            if (parent := self.parents[node]) in rows:
                sees[row] = sees[rows[parent]]
                sees[row, columns[node]] = True
            else:
                sees[row, columns[self.path(node)]] = True
            rows[node] = row
        return sees[:, :-1]
