"""Trains one shard under DDP, and knows nothing of evlog. `bug=` brings in a real fault."""

from dataclasses import dataclass
from pathlib import Path

import hydra
import torch
import torch.distributed as dist
from hydra.core.config_store import ConfigStore

STEPS = 4


@dataclass
class Config:
    shard: int = 0
    bug: str = "none"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.text, self.audio = torch.nn.Linear(4, 1), torch.nn.Linear(4, 1)

    def forward(self, batch, with_audio):
        return self.text(batch) + (self.audio(batch) if with_audio else 0)


ConfigStore.instance().store("config", Config)


@hydra.main(version_base=None, config_name="config")
def train(config):
    dist.init_process_group("gloo")
    model, seen, path = Model(), [], Path("ckpt.pt")
    if path.exists():
        weights, seen = torch.load(path)
        model.load_state_dict(weights)
    ddp = torch.nn.parallel.DistributedDataParallel(model, static_graph=config.bug == "static")
    optimizer = torch.optim.SGD(ddp.parameters(), lr=0.01)
    for step in range(1, STEPS + 1):
        if config.bug == "hang" and step == 3 and dist.get_rank() == 1:
            dist.recv(torch.zeros(1), src=0)  # while rank 0 waits for this rank's gradients
        with_audio = {"static": step == 1, "unused": False}.get(config.bug, True)
        loss = ddp(torch.randn(8, 4), with_audio).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            print(f"step {step}/{STEPS} loss {loss.item():.3f}")
    if dist.get_rank() == 0:
        torch.save((model.state_dict(), [*seen, config.shard]), path)
    dist.destroy_process_group()


if __name__ == "__main__":
    train()
