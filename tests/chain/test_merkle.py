import base64
import json

import pytest

from eventlog.chain.merkle import Tree, check_inclusion, leaf_hash, prove_inclusion, root_of
from tests import forge
from tests.support import shared

LEAVES = [leaf_hash(b"%d" % number) for number in range(33)]


def vector(name):
    return json.loads(shared(f"vectors/rfc6962/{name}.json").read_text())


def public_leaves():
    return [leaf_hash(bytes.fromhex(leaf)) for leaf in vector("roots")["leaves_hex"]]


def test_roots_match_the_public_vectors():
    leaves = public_leaves()
    assert [root_of(leaves[:size]).hex() for size in range(9)] == vector("roots")[
        "roots_hex_by_size"
    ]


@pytest.mark.parametrize("number", range(5))
def test_inclusion_vectors_are_accepted_and_reproduced(number):
    case, leaves = vector(f"inclusion-{number}"), public_leaves()
    path = [base64.b64decode(node) for node in case["proof"] or []]
    leaf, root = base64.b64decode(case["leafHash"]), base64.b64decode(case["root"])
    assert check_inclusion(leaf, case["leafIdx"], case["treeSize"], path, root)
    assert (
        prove_inclusion(case["leafIdx"], case["treeSize"], lambda a, b: root_of(leaves[a:b]))
        == path
    )


@pytest.mark.parametrize("number", range(5))
def test_growing_a_tree_passes_through_the_consistency_vectors_roots(number):
    case, leaves = vector(f"consistency-{number}"), public_leaves()
    earlier = Tree().extended(leaves[: case["size1"]])
    later = earlier.extended(leaves[case["size1"] : case["size2"]])
    assert [earlier.root(), later.root()] == [base64.b64decode(case[k]) for k in ("root1", "root2")]


def test_any_split_into_batches_gives_the_recursive_root():
    for size in range(1, len(LEAVES) + 1):
        for cut in range(size + 1):
            tree = Tree().extended(LEAVES[:cut]).extended(LEAVES[cut:size])
            assert tree.root() == forge.root(LEAVES[:size])


def test_every_leaf_is_proved_and_no_altered_proof_passes():
    for size in range(1, 20):
        root = root_of(LEAVES[:size])
        for index, leaf in enumerate(LEAVES[:size]):
            path = prove_inclusion(index, size, lambda a, b: root_of(LEAVES[a:b]))
            assert check_inclusion(leaf, index, size, path, root)
            assert not check_inclusion(leaf, index + 1, size, path, root)
            assert not check_inclusion(leaf, index, size, [*path, root], root)
            for at in range(len(path)):
                flipped = [*path[:at], path[at][::-1], *path[at + 1 :]]
                assert not check_inclusion(leaf, index, size, flipped, root)
