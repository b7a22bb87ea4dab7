"""A git repository's commits, each with the state files that it changed."""

import os
import re
import subprocess

from eventlog.errors import BadInput
from eventlog.host.feedback import notice
from eventlog.host.userfiles import MAX_FILE_BYTES, decode_text
from eventlog.importers.lines import Line, parse_date, without_address

_STATE_FILE = r"(?i)(usage|cursor|ready)[^/]*\.json$"
_SAMPLES = r"(?:^|/)(?:tests|fixtures|testdata|examples|node_modules)/"
_FIELDS = ("%H", "%an", "%aI", "%s", "%b")


def read_repository(path: str, registry_name: str) -> list[Line]:
    """The commits that lead to HEAD, oldest first, and each after its parents."""
    prefix, is_shallow = _git(path, "rev-parse", "--show-prefix", "--is-shallow-repository").split(
        b"\n"
    )[:2]
    if prefix:
        raise BadInput(
            f"{path} is a folder inside a git repository", "Give the repository's top folder."
        )
    if is_shallow == b"true":
        notice(f"{path} is a shallow clone: `git fetch --unshallow` gets its older commits")
    output = _git(
        path,
        *(
            "log",
            "--reverse",
            "--raw",
            "-z",
            "--root",
            "--no-abbrev",
            "--no-renames",
            "--date-order",
        ),
        *("--diff-merges=separate", "--no-show-signature", "--no-color", "--encoding=UTF-8"),
        f"--format={'%x00'.join(_FIELDS)}",
    )
    lines: list[Line] = []
    blobs: list[tuple[Line, str, str]] = []
    tokens = iter(output.decode(errors="replace").split("\0")[:-1])
    for token in tokens:
        if token.lstrip("\n").startswith(":"):
            file, (_, mode, _, blob, _) = next(tokens), token.split()
            is_named = re.search(_STATE_FILE, file) and not re.search(_SAMPLES, file)
            is_state_file = is_named or file == registry_name
            if is_state_file and mode.startswith("100"):
                blobs.append((lines[-1], file, blob))
            elif is_state_file:
                lines[-1].removed += (file,)
        elif token:
            author, time, subject, body = (next(tokens) for _ in _FIELDS[1:])
            commit = f"commit {token[:7]}"
            if not lines or lines[-1].ref != token:  # a merge comes once for each parent
                who, when = without_address(author), parse_date(time)
                lines.append(Line(commit, subject, token, who, when, body))
    texts = _read_blobs(path, list({blob: None for _, _, blob in blobs}))
    for line, file, blob in blobs:
        line.files[file] = texts[blob]
    return lines


def _read_blobs(path: str, names: list[str]) -> dict[str, str]:
    request = "".join(f"{name}\n" for name in names).encode()
    sizes = _git(path, "cat-file", "--batch-check=%(objectsize)", stdin=request).split()
    if not all(size.isdigit() for size in sizes):
        raise BadInput(f"{path} lacks some of its old files", "Import from a full clone.")
    if sum(map(int, sizes)) > 4 * MAX_FILE_BYTES:
        raise BadInput(
            f"the state files in {path} come to more than {4 * MAX_FILE_BYTES >> 20:,} MB",
            "Import `git log` output, and then the newest files.",
        )
    output, texts, offset = _git(path, "cat-file", "--batch", stdin=request), {}, 0
    for name, size in zip(names, map(int, sizes), strict=True):
        start = output.index(b"\n", offset) + 1
        try:
            texts[name] = decode_text(output[start : start + size])
        except BadInput:
            texts[name] = ""
        offset = start + size + 1
    return texts


def _git(path: str, *arguments: str, stdin: bytes = b"") -> bytes:
    # A hook's GIT_DIR and the like would point git at another repository.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    try:
        done = subprocess.run(
            ["git", "-C", path, *arguments],
            input=stdin,
            capture_output=True,
            env=environment,
            check=False,
        )
    except FileNotFoundError:
        raise BadInput("importing a repository needs the git program", "Install git.") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise BadInput(
            f"git cannot read {path}: {complaint.removeprefix('fatal: ')}",
            "Give a file, or a git repository that has commits.",
        )
    return done.stdout
