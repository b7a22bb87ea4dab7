"""Which processes are the ranks of one training job, and the board on which they meet."""

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from time import time
from typing import NamedTuple

from eventlog.errors import BadInput
from eventlog.host.home import file_name_for
from eventlog.training.boards import Board, FolderBoard, StoreBoard
from eventlog.training.durations import parse_duration

_OFFSPRING = "EVLOG_RANKS_FOLDER"
_OLD_BOARD_SECONDS = 30 * 86_400
_PLACE = ("SLURM_STEP_ID", "SLURM_PROCID", "RANK", "LOCAL_RANK")


class Place(NamedTuple):
    """A process's place in its job. A `size` of 1 may yet grow, when Lightning starts the rest."""

    rank: int
    size: int
    launcher: str | None


class Team(NamedTuple):
    rank: int
    size: int
    board: Board | None
    """None for a process that works alone."""
    launch: int = 0
    """Tells apart scripts that one launcher runs in turn, since they share its board."""


ALONE = Team(0, 1, None)
_launches: dict[str, int] = {}


def place() -> Place:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Place(distributed.get_rank(), distributed.get_world_size(), "group")
    rank, local, node = _number("RANK"), _number("LOCAL_RANK"), _number("NODE_RANK")
    size = _number("WORLD_SIZE") or 1
    is_lightning = node is not None and not rank and "TORCHELASTIC_RUN_ID" not in os.environ
    if is_lightning and local is not None and _OFFSPRING in os.environ:
        return Place(local, size, "parent" if local else None)
    if rank is not None and size > 1:
        return Place(rank or local or 0, size, "environment")
    # Only srun sets a step's count. In an interactive shell, the other tasks run nothing.
    tasks = 1 if "SLURM_PTY_PORT" in os.environ else _number("SLURM_STEP_NUM_TASKS") or 1
    if rank is None and tasks > 1:
        return Place(_number("SLURM_PROCID") or 0, tasks, "srun")
    if is_lightning and (size > 1 or node):
        # Before Lightning has launched, all that is known of a rank is whether it is the first.
        return Place(local or node or 0, size, "environment")
    return Place(0, 1, None)


def launch_variables() -> list[str | None]:
    """These differ from a parent's if a launcher stands between the two."""
    return [os.environ.get(name) for name in _PLACE]


def find_team(shared_folder: str) -> Team:
    """This process's team as of now. `shared_folder` serves where torch has no store."""
    rank, size, launcher = place()
    prefix = f"evlog/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/"
    board: Board | None
    if launcher == "parent":
        board = FolderBoard(os.environ[_OFFSPRING])
    elif launcher is None:
        board = _offspring_board()
    elif launcher == "group":
        store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
        board = StoreBoard(store, prefix) if size > 1 else None
    elif launcher == "srun":
        board = _step_board(shared_folder)
    elif os.environ.get("MASTER_ADDR") and _number("MASTER_PORT") and find_spec("torch"):
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        board = StoreBoard(_rendezvous_store(*address, is_first=rank == 0), prefix)
    else:
        board = _sibling_board(shared_folder, is_first=rank == 0)
    is_lasting = launcher in ("srun", "group") or "TORCHELASTIC_RUN_ID" in os.environ
    if board and launcher and is_lasting and launcher not in _launches:
        board.post(f"launches-{rank}", b"1")
        _launches[launcher] = len(board.read(f"launches-{rank}"))
    return Team(rank, size, board, _launches.get(launcher or "", 0))


def patience() -> float:
    """How many seconds one rank waits for another."""
    return parse_duration(os.environ.get("EVLOG_RANK_TIMEOUT") or "30m").total_seconds()


def _number(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None


@cache
def _rendezvous_store(host: str, port: int, is_first: bool) -> object:
    """torchrun's store, or else the one that `init_process_group` will share with us later."""
    is_server = is_first and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    try:
        return import_module("torch.distributed").TCPStore(
            host,
            port,
            is_master=is_server,
            timeout=timedelta(seconds=patience()),
            wait_for_workers=False,
            multi_tenant=True,
        )
    except RuntimeError as error:
        raise BadInput(
            f"the ranks cannot meet at {host}:{port}: {str(error).splitlines()[0]}",
            "Check MASTER_ADDR and MASTER_PORT, or call init_process_group first.",
        ) from None


def _step_board(shared_folder: str) -> Board:
    names = ("SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID")
    return _launch_board(shared_folder, repr([os.environ.get(name) for name in names]))


@cache
def _sibling_board(shared_folder: str, is_first: bool) -> Board:
    """For ranks with one parent. It may launch again under the same name, so nothing is left."""
    names = ("MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")
    board = _launch_board(shared_folder, repr([os.getppid(), *map(os.environ.get, names)]))
    if is_first:
        shutil.rmtree(board.folder, ignore_errors=True)
        _remove_at_exit(board.folder)
    return board


@cache
def _launch_board(shared_folder: str, launch: str) -> FolderBoard:
    boards = os.path.join(shared_folder, "ranks")
    with suppress(OSError):
        for entry in os.scandir(boards):
            if entry.stat().st_mtime < time() - _OLD_BOARD_SECONDS:
                shutil.rmtree(entry.path)
    return FolderBoard(os.path.join(boards, file_name_for(launch)))


def _offspring_board() -> Board | None:
    """For ranks that this process may start later. They find it in the environment."""
    if (folder := _own_folder(os.getpid())) is None:
        return None
    os.environ[_OFFSPRING] = folder
    return FolderBoard(folder)


@cache
def _own_folder(pid: int) -> str | None:
    multiprocessing = sys.modules.get("multiprocessing")
    if pid != _FIRST_PID or (multiprocessing and multiprocessing.parent_process()):
        return None  # a worker starts no ranks, and would leave the folder behind
    try:
        folder = tempfile.mkdtemp(prefix="evlog-ranks-")
    except OSError:
        return None
    _remove_at_exit(folder)
    return folder


_FIRST_PID = os.getpid()
_to_remove: list[tuple[int, str]] = []


def _remove_at_exit(folder: str) -> None:
    _to_remove.append((os.getpid(), folder))


@atexit.register  # the first to be registered is the last to run
def _remove_folders() -> None:
    for pid, folder in _to_remove:
        if pid == os.getpid():
            shutil.rmtree(folder, ignore_errors=True)
