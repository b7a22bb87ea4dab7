"""A stand-in for a training script: `python train.py SHARD_FILE CHECKPOINT [BATCH_SIZE]`."""

import hashlib
import sys
from pathlib import Path

shard, checkpoint = Path(sys.argv[1]), Path(sys.argv[2])
batch_size = int(sys.argv[3]) if sys.argv[3:] else 8
if batch_size > 64:
    raise MemoryError(f"a batch of {batch_size} does not fit")

step, weights = checkpoint.read_text().split() if checkpoint.exists() else ("0", "")
last = int(step) + 100
print(f"step {last}/{last} loss {400 / (last + 100):.3f}")
weights = hashlib.sha256(weights.encode() + shard.read_bytes()).hexdigest()
checkpoint.write_text(f"{last} {weights}")
