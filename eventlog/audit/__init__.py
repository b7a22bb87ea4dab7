"""Questions about the past: why a shard stands where it does, and what needs attention."""
