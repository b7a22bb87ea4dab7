"""Meaning: what each kind of log, and each written reason, is taken to say."""

from pathlib import Path

import pytest

from eventlog.diagnosis import Diagnoser, cause_of_reason
from eventlog.diagnosis.patterns import patterns

HISTORY = Path(__file__).parents[3] / "shared" / "real" / "khmer_history.txt"
TRACE = "Traceback (most recent call last):"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
REDUCTION = "RuntimeError: Expected to have finished reduction in the prior iteration. "
TIMEOUT = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)"
CHILD = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:"
TORCHRUN = "W0101 Setting OMP_NUM_THREADS environment variable for each process to be 1"
HF_LOSS = "{'loss': '2.5', 'epoch': '0.1'}"
HF_END = "{'train_runtime': 9.1, 'train_loss': 2.25, 'epoch': 1.0}"


def slurm(why=""):
    return f"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T00:00:00 {why}***"


def bar(at, total, label=""):
    return f"{label}{100 * at // total:3}%|██   | {at}/{total} [00:04<00:06, 1.00it/s]"


def steps(first, last):
    return "\n".join(f"step {n}/100 loss 2.50" for n in range(first, last + 1))


def read(lines):
    reader = Diagnoser()
    reader.feed("\n".join(lines).encode())
    return reader.result()


CAUSES = {
    "ddp-static-graph": [
        [REDUCTION + "This error indicates that your training graph has changed", CHILD],
    ],
    "ddp-unused-parameters": [
        ["static_graph=False", "[rank1]: " + REDUCTION + "Pass `find_unused_parameters=True`"],
        ["RuntimeError: It looks like it has parameters that were not used in producing the loss"],
    ],
    "hydra-override": [
        ["Could not override 'model.lr'.", TRACE, CHILD],
        ["Could not append to config. An item is already at 'lr'."],
        ["mismatched input '=' expecting <EOF>"],
        ["Error merging override lr=fast"],
        ["Ambiguous value for argument 'lr=1,2'"],
    ],
    "out-of-memory": [
        [OOM, TIMEOUT, CHILD, slurm()],
        [slurm(), "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0."],
        ["    Reason:       OOMKilled"],
        ["=>> PBS: job killed: vmem 929 exceeded limit 869"],
        ["numpy._core._exceptions._ArrayMemoryError: Unable to allocate 9 GiB"],
        [bar(40, 100), TRACE, OOM, CHILD, "Training completed!"],
        [steps(1, 5), slurm("DUE TO PREEMPTION "), "Loaded checkpoint", steps(6, 6), TRACE, OOM],
        [steps(1, 5), TRACE, OOM, "Job started at: noon", "Job ended at: one"],
        [steps(1, 5), TRACE, OOM, "Loaded checkpoint", "accuracy: 0.5", "Training complete"],
        [bar(5, 100), OOM, bar(6, 100), bar(6, 100)],
        [OOM, bar(0, 4, "Loading checkpoint shards: "), CHILD],
    ],
    "disk-full": [["OSError: [Errno 122] Disk quota exceeded", "RuntimeError: unexpected pos"]],
    "time-limit": [
        ["=>> PBS: job killed: walltime 7230 exceeded limit 7200"],
        [steps(1, 2), OOM, steps(3, 9), slurm("DUE TO TIME LIMIT "), steps(10, 15)],
    ],
    "preempted": [[bar(5, 100), slurm("DUE TO PREEMPTION "), bar(6, 100), HF_END]],
    "nccl-timeout": [
        ["RuntimeError: [unbound_buffer.cc:81] Timed out waiting 5000ms for recv operation"],
        [TIMEOUT, "terminate called after throwing an instance of 'c10::Error'", slurm()],
    ],
    "cancelled": [[slurm(), "SignalException: Process 1 got signal: 15"]],
    "interrupted": [["Detected KeyboardInterrupt, attempting graceful shutdown ..."]],
    "exception": [
        ["Error executing job with overrides: ['lr=1']", TRACE, "KeyError: 'text'"],
        ["[rank1]: ValueError: bad batch", TIMEOUT, CHILD],
        ["RuntimeError: Connection closed by peer [::1]:1", "[rank1]: AssertionError"],
        ["RuntimeError: Expected to mark a variable ready only once. Use _set_static_graph()"],
        [steps(1, 5), TRACE, "ValueError: bad", "Training done."],
        [steps(1, 5), slurm("DUE TO TIME LIMIT "), "Job 8 started", TRACE, "KeyError: 1"],
        ["RuntimeError: unable to write to file </torch_1_2>: No space left on device (28)"],
        [OOM, CHILD, TORCHRUN, "ModuleNotFoundError: No module named 'x'"],
    ],
    "none": [
        [OOM, steps(98, 100)],
        ["ImportError: no flash attention", "Training complete."],
        [HF_END, "Exception ignored in: <function f>", TRACE, "OSError: closed"],
    ],
    "unknown": [
        [],
        ["static_graph=True find_unused_parameters=True ddp_timeout=1800 time_limit: 4h"],
        ["WARNING: CUDA out of memory", "CUDA out of memory, skipping batch"],
        ["If you see CUDA out of memory, lower the batch size", "except KeyboardInterrupt:"],
        ["Signal 9 (SIGKILL) received by PID 4", CHILD],
        [steps(1, 5), "Killed"],
        ["AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'"],
        [slurm("DUE TO NODE FAILURE ")],
        [steps(1, 2), TRACE, "OSError: flaky", steps(3, 5)],
    ],
}


@pytest.mark.parametrize(
    ("cause", "lines"), [(cause, lines) for cause, logs in CAUSES.items() for lines in logs]
)
def test_cause(cause, lines):
    found = read(lines)
    assert found.cause == cause
    assert bool(found.advice) == (cause not in ("none", "unknown"))


@pytest.mark.parametrize(
    ("progress", "step", "lines"),
    [
        ("partial", 10, [" iteration   10/  200 | consumed samples: 80 | lm loss: 1.2E+00"]),
        ("partial", 20, ["\x1b[31mstep: 20 \x1b[32mloss:  8.1234 memory: 9GiB"]),
        ("partial", 30, ["iter 30: loss 2.1234, time 80ms"]),
        ("partial", 40, ["[INFO] [Rank 0] step=40, skipped=0, lr=[0.001]"]),
        ("partial", 1200, ["Step 1,200/5,000 | loss 2.31"]),
        ("partial", 10, ["Epoch: [3][ 10/500] Time 0.1 Loss 2.31"]),
        ("partial", None, [HF_LOSS]),
        ("partial", 9, ["Epoch 1/3", "9/9 [=========] - 1s 5ms/step - loss: 0.31"]),
        ("finished", 9, ["Epoch 3/3", "9/9 ━━━━━━━━ 1s 5ms/step - loss: 0.31 - val_loss: 0.42"]),
        ("partial", 9, [bar(9, 9, "Epoch 2/3: "), "Epoch 3/3"]),
        ("partial", 9, [bar(9, 9, "Epoch 0: "), bar(2, 2, "Validation DataLoader 0: ")]),
        ("partial", 0, [bar(9, 9, "Epoch 0: "), bar(0, 9, "Epoch 1: ")]),
        ("finished", 9, [bar(9, 9, "Epoch 1: "), "`Trainer.fit` stopped: `max_epochs=2` reached."]),
        ("partial", 50, [bar(50, 100), HF_LOSS, bar(0, 700), bar(700, 700)]),
        ("none", 0, [bar(8, 8), bar(0, 100), OOM, bar(0, 100)]),
        ("none", 0, [bar(9, 9), HF_END, bar(0, 50), 'File "t.py", line 1, in training_step', OOM]),
        ("finished", 8, [bar(9, 9), HF_END, bar(8, 9), HF_END, "train_loss = 2.25"]),
        ("finished", 100, [steps(99, 100)]),
        ("finished", None, ["Epoch 2/2 loss: 0.25"]),
        ("partial", 5, [steps(4, 5), "Epoch 1: training complete", "Saves when training finished"]),
        ("partial", 2, [steps(99, 100), "Training complete.", steps(1, 2)]),
        ("partial", 40, [bar(40, 100), TRACE, OOM, "Training completed!"]),
        ("partial", 5, [bar(4, 8), HF_LOSS, *(bar(n, 8) for n in (0, 4, 8, 5))]),
        ("partial", 4, [bar(4, 8), HF_LOSS, *(bar(n, 8) for n in (0, 4, 8))]),
        ("finished", 4, ["`Trainer.fit` stopped: `max_steps=12` reached.", "Epoch 1/-2 ━━╸ 4/8"]),
        ("partial", None, [HF_LOSS, HF_END, HF_LOSS]),
        ("finished", 8, [bar(5, 8), HF_LOSS, bar(4, 8), HF_LOSS, bar(8, 8)]),
        ("partial", 11, ["Training complete.", steps(10, 11)]),
        ("unknown", None, [bar(8, 8)]),
        ("unknown", None, [steps(99, 100), HF_END, "Could not override 'model.lr'."]),
        ("unknown", None, ["Adding EOS to train dataset: 100%|█| 9/9 [00:01<00:00, 9 examples/s]"]),
        ("unknown", None, [bar(8, 8, "train: Scanning labels... "), OOM]),
        ("unknown", None, ["Loaded checkpoint (epoch 10/10, loss 0.4312)", OOM]),
        ("unknown", None, ["`Trainer.fit` stopped: `max_steps=9`", "Learning rate set to 0.1"]),
        ("unknown", None, ["Training tokenizer...", "Training completed in 12.3s", OOM]),
        ("unknown", None, ["num_epochs: 10", bar(9, 9, "train: "), slurm()]),
        ("unknown", None, ["Step 5/5 : CMD python train.py --lr 1e-4"]),
        ("unknown", None, ["***** Running Evaluation *****", bar(30, 63), OOM]),
        ("unknown", None, ["Namespace(log_step=100, loss=0.25)"]),
        ("unknown", None, [bar(8, 8, "Generating train split: "), bar(3, 8, "Fetching 8 files: ")]),
        ("unknown", None, ["Step 2/7 : RUN make", "max_steps: 100", "eval step 5/5 loss 1.25"]),
        ("unknown", None, [steps(99, 100), TORCHRUN]),
    ],
)
def test_progress(progress, step, lines):
    found = read(lines)
    assert (found.progress, found.step) == (progress, step)


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("OOM", "out-of-memory"),
        ("never trained due to OOM", "out-of-memory"),
        ("did not finish OOMed at step 4", "out-of-memory"),
        ("preempted", "preempted"),
        ("ran out of disk", "disk-full"),
        ("no space left on device", "disk-full"),
        ("cancelled: hit the time limit", "time-limit"),
        ("NCCL timed out", "nccl-timeout"),
        ("job hung", "stalled"),
        ("not OOM, it was preempted", "preempted"),
        ("wasn't an OOM or a hang", "unknown"),
        ("did not run out of memory", "unknown"),
        ("OOM was ruled out", "unknown"),
        ("OOM or disk full", "unknown"),
        ("make room for the bloom changes", "unknown"),
        ("", "unknown"),
    ],
)
def test_reason(reason, cause):
    assert cause_of_reason(reason) == cause


@pytest.mark.skipif(not HISTORY.exists(), reason="../shared/real is absent")
def test_real_reasons():
    causes = [cause_of_reason(line) for line in reversed(HISTORY.read_text().splitlines())]
    named = [cause for cause in causes if cause != "unknown"]
    assert named == ["hydra-override", "ddp-unused-parameters", "ddp-static-graph"]


def test_the_data_is_consistent():
    known = patterns()
    used = {rule.cause for rule in known.failures}
    assert used.union(*(cause.overrides for cause in known.causes.values())) <= set(known.causes)
