"""Gathers what a reproduction needs. It reads a few named variables, never the environment."""

import os
import subprocess
import sys
from functools import cache

from msgspec import structs

from eventlog.chain.values import MAX_INTEGER
from eventlog.events import Provenance
from eventlog.host.hashing import hash_weights
from eventlog.log.core import LogCore
from eventlog.masking import mask_arguments
from eventlog.text import shorten
from eventlog.training.locations import local_path, recorded_path
from eventlog.workspace import FOLDER, FileNames

_PACKAGES = (
    "accelerate datasets deepspeed flash-attn flax hydra-core jax keras lightning megatron-core "
    "numpy peft pytorch-lightning safetensors tensorflow tokenizers torch torchaudio torchvision "
    "transformers triton trl"
).split()
_LONGEST_WORD = 1_000
_COMMAND_BYTES = 24_000

Versions = tuple[str, dict[str, str]]
"""Of Python, and of each ML package."""


def gather(
    log: LogCore,
    earlier: Provenance | None,
    *,
    command: list[str] | None = None,
    config: str | None = None,
    seed: int | None = None,
    world_size: int | None = None,
    versions: Versions | None = None,
) -> Provenance:
    """This launch's facts. What is not given is kept from the run's `earlier` launch."""
    earlier = earlier or Provenance()
    if config is None and earlier.config_path is not None:
        config = local_path(log, earlier.config_path)
        config = config if os.path.exists(config) else None
    commit, is_dirty = _code_version(log)
    python, packages = versions or versions_here()
    given_size = os.environ.get("WORLD_SIZE", "")
    found = Provenance(
        command=None if command is None else _recordable(command),
        code_commit=commit,
        code_dirty=is_dirty,
        config_path=None if config is None else recorded_path(log, config),
        config_sha256=None if config is None else hash_weights(config)[0],
        seed=seed if seed is None or abs(seed) <= MAX_INTEGER else str(seed),
        world_size=world_size or (int(given_size) if given_size.isdecimal() else None),
        python=python,
        packages=packages,
    )
    carried = ("command", "config_path", "config_sha256", "seed", "world_size")
    return structs.replace(
        found,
        **{field: getattr(earlier, field) for field in carried if getattr(found, field) is None},
    )


def versions_here() -> Versions:
    return ".".join(map(str, sys.version_info[:3])), _package_versions()


def _recordable(command: list[str]) -> list[str]:
    words, room = [], _COMMAND_BYTES
    for word in mask_arguments([word.encode(errors="replace").decode() for word in command]):
        words.append(shorten(word, _LONGEST_WORD))
        room -= len(words[-1].encode()) + 3
        if room < 0:
            return [*words, "…"]
    return words


def _code_version(log: LogCore) -> tuple[str | None, bool | None]:
    """The current folder's commit, and whether tracked files other than evlog's differ."""
    names = log.workspace.settings.files if log.workspace else FileNames()
    own = [name.replace("{dataset}", "*") for name in (*structs.astuple(names), f"{FOLDER}/*")]
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno", "--"]
    try:
        lines = subprocess.run(
            [*command, ":/", *(f":(top,exclude,glob)**/{name}" for name in own)],
            capture_output=True,
            check=True,
            stdin=subprocess.DEVNULL,
            timeout=30,
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return None, None
    commit = lines[0].removeprefix(b"# branch.oid ").decode()
    if not commit.isalnum():
        return None, None
    return commit, any(not line.startswith(b"#") for line in lines)


@cache
def _package_versions() -> dict[str, str]:
    from importlib.metadata import distributions

    return {name: found.version for name in _PACKAGES for found in [*distributions(name=name)][:1]}
