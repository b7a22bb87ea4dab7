"""Claims on every rank: first before a process group exists, and then with one."""

import os
import sys

import torch
import torch.distributed as dist

import eventlog

rank = int(os.environ["RANK"])
if rank:
    os.environ["EVLOG_HOME"] = os.path.abspath("no-keys")
run = eventlog.open().run("r")
seen = []


def train(shard):
    seen.append(shard.index)
    if sys.argv[1:] == ["crash"] and shard.index == 1 and rank == 1:
        raise RuntimeError("CUDA out of memory")
    dist.all_reduce(torch.ones(1))
    os.makedirs("ckpt", exist_ok=True)
    torch.save(seen, f"ckpt/{rank}.pt")


with run.claim("d") as first:
    dist.init_process_group("gloo")
    train(first)
    first.done("ckpt", step=0)
with run.claim("d") as second:
    train(second)
    dist.barrier()
    if rank == 0:
        second.done("ckpt", step=1)
    dist.barrier()
for shard in run.claims("d"):
    train(shard)
    shard.done("ckpt", step=shard.index)
try:
    run.claim("typo")
except eventlog.Refused as error:
    os.write(1, f"{seen} {error.message}\n".encode())
dist.destroy_process_group()
