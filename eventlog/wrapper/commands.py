"""A command's words and environment: filling in the claim, and keeping the key out."""

import os
import re
from collections.abc import Iterable, Mapping

from eventlog.chain.keys import SECRET_PREFIX

# `${path}` is Hydra's or the shell's.
_PLACEHOLDER = re.compile(
    r"(?<!\$)\{(?:(?P<name>shard|path|plan|dataset|run|checkpoint)|shard:(?P<width>0\d{1,2})d?)\}"
)
_SECRET_VARIABLES = ("EVLOG_KEY", "EVLOG_KEY_PASSPHRASE")
_CLAIM_VARIABLES = ("shard", "path", "plan", "dataset", "run", "checkpoint", "claim")
_LAUNCHERS = {"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate"}


def placeholders_in(words: Iterable[str]) -> set[str]:
    return {found["name"] or "shard" for word in words for found in _PLACEHOLDER.finditer(word)}


def fill(word: str, values: Mapping[str, str]) -> str:
    """In one pass, so that braces in a value stay as they are."""

    def value(found: re.Match[str]) -> str:
        return values[found["name"] or "shard"].zfill(int(found["width"] or 0))

    return _PLACEHOLDER.sub(value, word)


def environment_for(values: Mapping[str, str]) -> dict[str, str]:
    """Ours with the claim's values, and without the key under any name."""
    key = os.environ.get("EVLOG_KEY", "").strip()
    secrets = [SECRET_PREFIX, key] if "PRIVATE KEY" in key else [SECRET_PREFIX]
    dropped = {*_SECRET_VARIABLES, *(f"EVLOG_{name.upper()}" for name in _CLAIM_VARIABLES)}
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in dropped and not any(secret in value for secret in secrets)
    }
    own = {f"EVLOG_{name.upper()}": value for name, value in values.items()}
    return {"PYTHONUNBUFFERED": "1", **inherited, **own}


def world_size_of(command: list[str]) -> int | None:
    """From the options of torchrun or accelerate, where they are plain numbers."""
    if not _LAUNCHERS.intersection(map(os.path.basename, command)):
        return None
    line = " ".join(command)

    def option(name: str) -> str | None:
        found = re.search(rf" --(?:{name})[ =](\S+)", line)
        return found and found[1]

    counts = [option("nproc[-_]per[-_]node") or "1", option("nnodes") or "1"]
    if "accelerate" in map(os.path.basename, command):
        counts = [option("num[-_]processes") or "", "1"]
    if not all(re.fullmatch("[0-9]{1,6}", count) for count in counts):
        return None
    return int(counts[0]) * int(counts[1])
