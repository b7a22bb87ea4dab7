"""Training that cannot lose a shard: plans, claims, checkpoints and rollbacks."""
