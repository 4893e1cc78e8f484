"""A prefix tree of token sequences, so that a shared prefix is computed once."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray


class Tree:
    """A forest of tries. Nodes are numbered as they are added, so parents come before children.

    A root holds no token, and its number is negative.
    """

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self._paths: dict[int, NDArray[np.int32]] = {}
        self._children: dict[tuple[int, int], int] = {}

    def root(self) -> int:
        node = len(self.tokens) - len(self._paths) - 1
        self._paths[node] = np.empty(0, np.int32)
        return node

    def add(self, tokens: Iterable[int], after: int) -> int:
        """Add tokens after a node, reusing the nodes that exist, and return the last node."""
        node = after
        for token in tokens:
            if (node, token) not in self._children:
                self._children[node, token] = self.add_unshared(token, node)
            node = self._children[node, token]
        return node

    def add_unshared(self, token: int, after: int) -> int:
        """Add a node that no other sequence will share, and return it."""
        node = len(self.tokens)
        self.tokens.append(token)
        self.parents.append(after)
        self._paths[node] = np.append(self._paths[after], np.int32(node))
        return node

    def path(self, node: int) -> NDArray[np.int32]:
        """Return a node's ancestors, from the first token on, followed by the node."""
        return self._paths[node]

    def depth(self, node: int) -> int:
        return len(self._paths[node]) - 1

    def reach(self, nodes: Iterable[int]) -> set[int]:
        """Return the nodes together with all of their ancestors."""
        reached = np.zeros(len(self.tokens), dtype=bool)
        for node in nodes:
            reached[self._paths[node]] = True
        return set(np.flatnonzero(reached).tolist())

    def visible(self, nodes: Sequence[int], among: Sequence[int]) -> NDArray[np.bool_]:
        """Return a mask of the nodes in `among` that each node attends to: itself and ancestors."""
        sees = np.zeros((len(nodes), len(self.tokens)), dtype=bool)
        for row, node in enumerate(nodes):
            sees[row, self._paths[node]] = True
        return sees[:, among]
