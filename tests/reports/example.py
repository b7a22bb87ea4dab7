"""A small log with a bit of everything in it. The picture in the README is its report."""

from pathlib import Path

from eventlog.events import CursorMoved, ShardsHeldOut, ShardsUnready


def save_weights(folder, text):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "model.safetensors").write_text(text)
    Path(folder, "config.json").write_text("{}")
    return folder


def add_shards(log, dataset, count):
    Path(dataset).mkdir(exist_ok=True)
    for number in range(count):
        Path(dataset, f"{number:03}.tar").write_text(f"{dataset} {number}")
    log.add(dataset, dataset)


def train(log, run, dataset, count, step):
    """Claim and finish shards, and record a checkpoint with the last."""
    for number in range(count):
        claim = log.claim(run, dataset).claim
        if number < count - 1:
            log.done(claim)
    return log.done(
        claim, save_weights("ckpt", f"{run} {step} {claim}"), step=step, tokens=step * 4096
    )


def tell_story(log):
    """Returns the abandoned checkpoint and the newest one."""
    add_shards(log, "speech", 48)
    log.append(ShardsHeldOut("speech", [45, 46, 47], "evaluation"))
    log.append(CursorMoved("speech", 4))
    log.reset("speech", 0, "Hydra override bug: shards 0-3 never trained")
    log.append(CursorMoved("speech", 2))
    log.reset("speech", 0, "hung on a DDP find_unused_parameters deadlock")
    log.start("base", seed=7)
    train(log, "base", "speech", 8, 8000)
    train(log, "base", "speech", 8, 16000)
    log.start("tuned", resume="base", seed=11)
    kept = train(log, "tuned", "speech", 6, 22000).checkpoint
    abandoned = train(log, "tuned", "speech", 7, 29000).checkpoint
    log.rollback(kept, "the loss diverged after step 24000")
    log.append(ShardsUnready("speech", [24], "corrupt audio"))
    log.fail(log.claim("tuned", "speech").claim, "CUDA out of memory")
    train(log, "tuned", "speech", 9, 31000)
    log.claim("tuned", "speech")
    newest = log.checkpoint("tuned", save_weights("ckpt", "last"), step=31500, tokens=31500 * 4096)
    log.plan("ablation", {"speech": 4})
    return abandoned, newest.checkpoint
