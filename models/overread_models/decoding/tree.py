"""Many token sequences as one tree, so that what they share is computed once."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray


class Tree:
    """Tries. Nodes are numbered as they are added, so a parent comes before its children.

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
        """Continue from a node along what is there already, and return the last node."""
        node = after
        for token in tokens:
            if (node, token) not in self._children:
                self._children[node, token] = self.sprout(token, node)
            node = self._children[node, token]
        return node

    def sprout(self, token: int, after: int) -> int:
        """A new node that no other sequence will share."""
        node = len(self.tokens)
        self.tokens.append(token)
        self.parents.append(after)
        self._paths[node] = np.append(self._paths[after], np.int32(node))
        return node

    def path(self, node: int) -> NDArray[np.int32]:
        """A node's ancestors, from the first token, and then the node."""
        return self._paths[node]

    def depth(self, node: int) -> int:
        return len(self._paths[node]) - 1

    def reach(self, nodes: Iterable[int]) -> set[int]:
        """The nodes with all their ancestors."""
        reached = np.zeros(len(self.tokens), dtype=bool)
        for node in nodes:
            reached[self._paths[node]] = True
        return set(np.flatnonzero(reached).tolist())

    def visible(self, nodes: Sequence[int], among: Sequence[int]) -> NDArray[np.bool_]:
        """Which of `among` each node attends to: itself and its ancestors."""
        sees = np.zeros((len(nodes), len(self.tokens)), dtype=bool)
        for row, node in enumerate(nodes):
            sees[row, self._paths[node]] = True
        return sees[:, among]
