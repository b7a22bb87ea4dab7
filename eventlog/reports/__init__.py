"""What is handed to others: reports, proofs and shard lists, and the checks on them."""
