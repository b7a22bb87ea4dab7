"""Format 1: event lines, the Merkle tree, keys and seals. Pure, and knows nothing of shards."""
