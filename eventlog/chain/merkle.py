"""The RFC 6962 Merkle tree over a log's events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from operator import add
from typing import Any

from msgspec import Struct

SubtreeRoot = Callable[[int, int], bytes]
"""Gives the root over the leaves in `range(start, end)`."""


# Copying a hash that has its prefix is quicker than starting one.
_new_leaf, _new_node = sha256(b"\x00").copy, sha256(b"\x01").copy


def leaf_hash(line: bytes) -> bytes:
    leaf = _new_leaf()
    leaf.update(line)
    return leaf.digest()


def leaf_hashes(lines: Iterable[bytes]) -> list[bytes]:
    return _digests(_new_leaf, lines)


def node_hash(left: bytes, right: bytes) -> bytes:
    node = _new_node()
    node.update(left + right)
    return node.digest()


def _digests(start: Callable[[], Any], contents: Iterable[bytes]) -> list[bytes]:
    """Many leaves or nodes, with no call for each: that would slow replay by a twentieth."""
    digests = []
    for content in contents:
        hasher = start()
        hasher.update(content)
        digests.append(hasher.digest())
    return digests


class Tree(Struct, frozen=True):
    """A growing tree, kept as the roots of its complete subtrees: O(log size) hashes."""

    size: int = 0
    peaks: tuple[bytes, ...] = ()

    def extended(self, leaves: Sequence[bytes]) -> "Tree":
        """The tree with these leaves added. Costs one hash a leaf, a level at a time."""
        old_peaks, new_peaks = list(self.peaks), []
        level, width = list(leaves), self.size
        while level:
            if width & 1:
                level.insert(0, old_peaks.pop())
            if len(level) & 1:
                new_peaks.append(level.pop())
            level = level and _digests(_new_node, map(add, level[::2], level[1::2]))
            width >>= 1
        return Tree(self.size + len(leaves), (*old_peaks, *reversed(new_peaks)))

    def root(self) -> bytes:
        if not self.peaks:
            return sha256().digest()
        root = self.peaks[-1]
        for peak in self.peaks[-2::-1]:
            root = node_hash(peak, root)
        return root


def root_of(leaves: Sequence[bytes]) -> bytes:
    return Tree().extended(leaves).root()


def prove_inclusion(index: int, size: int, subtree_root: SubtreeRoot) -> list[bytes]:
    """The hashes that tie leaf `index` to the root of `size` leaves, from its sibling upward."""
    return [subtree_root(start, end) for start, end in _siblings(index, size)][::-1]


def check_inclusion(leaf: bytes, index: int, size: int, path: Sequence[bytes], root: bytes) -> bool:
    """Whether `path` shows that `leaf` stands at `index` in the tree with this size and root."""
    if not 0 <= index < size:
        return False
    siblings = list(_siblings(index, size))[::-1]
    if len(siblings) != len(path):
        return False
    node = leaf
    for (start, _), sibling in zip(siblings, path, strict=True):
        node = node_hash(node, sibling) if start > index else node_hash(sibling, node)
    return node == root


def _siblings(index: int, size: int) -> Iterator[tuple[int, int]]:
    """The leaf range of each subtree that is passed by on the way from the root to a leaf."""
    start, end = 0, size
    while end - start > 1:
        split = start + (1 << (end - start - 1).bit_length() - 1)
        if index < split:
            yield split, end
            end = split
        else:
            yield start, split
            start = split
