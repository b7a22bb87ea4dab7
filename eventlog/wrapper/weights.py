"""Whether a command wrote new weights. It goes by content, so no clock can mislead it."""

import os
import re
from collections.abc import Iterable
from hashlib import sha256

from eventlog.host.hashing import files_under
from eventlog.log.core import LogCore
from eventlog.state.ledger import Checkpoint
from eventlog.training.checkpoints import Saved, examine

_EMPTY = sha256().hexdigest()

# What trainers write beside their weights, even when they train nothing.
_NEVER_WEIGHTS = re.compile(
    r"""(?ix)
      (\.(log(\.\d+)?|out|err|tmp|temp|part|partial|incomplete|lock|pid|ya?ml|md|csv|py|png)|~)$
    | (^|/)(events\.out\.tfevents[^/]*|training_args\.bin|std(out|err)(\.txt)?)$
    | (^|/)([\w.-]*[_.-])?(logs?|config|args|hparams|metrics|results|output)\.(txt|jsonl?)$
    | (^|/)(trainer_state\.json$|mlruns/.*/(metrics|params|tags)/)
    | (^|/)(logs?/[^/]*\.(txt|jsonl?)$|wandb/|tmp[-_]checkpoint|(tokenizer|vocab|merges)[._])
    | \.(tmp|orbax-checkpoint-tmp)[^/]*/
    """
)
# These are weights only in a folder that holds nothing more like them.
_NOTES = re.compile(r"(?i)(\.(txt|jsonl?|jinja)|(^|/)(latest|checkpoint|rng_state[^/]*))$")


def look_at(log: LogCore, path: str | None) -> Saved:
    """The files at `path`, which need not exist yet."""
    if path is None or not os.path.exists(path) or not files_under(path):
        return Saved()
    return examine(log, path)


def why_not_new(path: str, before: Saved, after: Saved) -> str | None:
    """None if `after` holds weights that `before` did not, under any name."""
    if has_new_weights(before, after):
        return None
    if not os.path.exists(path):
        return f"{path} does not exist"
    if set(after.files.values()) <= {_EMPTY}:
        return f"{path} is empty"
    if after.digest == before.digest:
        return f"{path} is just as it was before"
    return f"{path} holds no new weights: only logs, settings, copies or temporary files changed"


def has_new_weights(before: Saved, after: Saved, besides: Iterable[str] = ()) -> bool:
    return bool(weights_in(after).difference(before.files.values(), besides))


def is_disturbed(before: Saved, after: Saved) -> bool:
    """Whether weights were added, changed or removed."""
    return has_new_weights(before, after) or has_new_weights(after, before)


def was_written_since(path: str, moment: float) -> bool:
    files = files_under(path)
    kept = [file for file in files if file == path or not _NEVER_WEIGHTS.search(file[len(path) :])]
    return any(os.stat(file).st_mtime > moment for file in kept)


def weights_in(saved: Saved | Checkpoint) -> set[str]:
    """The digests of the files that are weights."""
    files = {name: digest for name, digest in saved.files.items() if digest != _EMPTY}
    if saved.digest in files.values():
        return {*files.values()}  # one file that the user named, whatever it is called
    files = {name: digest for name, digest in files.items() if not _NEVER_WEIGHTS.search(name)}
    return {digest for name, digest in files.items() if not _NOTES.search(name)} or {
        *files.values()
    }
