"""A tiny GPT-2 under the Hugging Face Trainer."""

import contextlib
import os
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from eventlog.callbacks.huggingface import EvlogCallback

mode = sys.argv[1]
if "EVLOG_RUN" in os.environ:
    os.environ["EVLOG_HOME"] = os.path.abspath("no-keys")


class Breaking(Trainer):
    def training_step(self, *args, **options):
        if mode != "healthy" and self.state.global_step == 3 and self.args.process_index == last:
            raise RuntimeError("CUDA out of memory")
        return super().training_step(*args, **options)


last = int(os.environ.get("WORLD_SIZE", 1)) - 1
arguments = TrainingArguments(
    "out",
    max_steps=6,
    save_steps=2,
    save_total_limit=1,
    per_device_train_batch_size=2,
    use_cpu=True,
    ddp_backend="gloo" if last else None,
    include_num_input_tokens_seen="all",
    report_to=[],
    seed=11,
)
config = GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
data = [{"input_ids": row, "labels": row} for row in torch.randint(16, (32, 8))]
callback = EvlogCallback(None if "EVLOG_RUN" in os.environ else "r")
trainer = Breaking(GPT2LMHeadModel(config), arguments, train_dataset=data, callbacks=[callback])
with contextlib.suppress(*[RuntimeError] * (mode == "swallowed")):
    trainer.train()
