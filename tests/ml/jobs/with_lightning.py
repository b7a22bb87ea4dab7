"""A tiny model under Lightning, which starts its second rank by running this script again."""

import os
import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import AsyncCheckpointIO

import eventlog
from eventlog.callbacks.lightning import EvlogCallback

mode = sys.argv[1]


class Model(lightning.LightningModule):
    def __init__(self, shard):
        super().__init__()
        self.layer, self.shard = torch.nn.Linear(4, 1), shard

    def training_step(self, batch, _):
        with open(f"rank{self.global_rank}.txt", "w") as file:
            file.write(self.shard)
        if mode == "crash" and self.global_step == 3 and self.global_rank == 1:
            raise RuntimeError("CUDA out of memory")
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def main():
    if "EVLOG_RUN" in os.environ or os.environ.get("LOCAL_RANK", "0") != "0":
        os.environ["EVLOG_HOME"] = os.path.abspath("no-keys")
    lightning.seed_everything(5)
    run = eventlog.open().run("r")
    with run.claim("d") as shard:
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=1 if mode == "async" else 2,
            strategy={"async": "auto", "spawn": "ddp_spawn"}.get(mode, "ddp"),
            plugins=[AsyncCheckpointIO()] if mode == "async" else None,
            max_steps=6,
            logger=False,
            callbacks=[
                EvlogCallback(run),
                ModelCheckpoint(
                    "ckpt", every_n_train_steps=2, save_top_k=-1 if mode == "async" else 1
                ),
            ],
        )
        trainer.fit(Model(f"{shard}"), torch.utils.data.DataLoader(torch.randn(64, 4), 2))
        shard.done()


if __name__ == "__main__":
    main()
