"""Who holds a claim, and whether they are provably gone."""

import os
from functools import cache
from hashlib import sha256

from eventlog.events import Holder
from eventlog.host.disk import host_name, read_if_there

_START_TOLERANCE_MS = 2_000


def holder_here(pid: int | None) -> Holder:
    """A holder on this machine. Give no `pid` for a command that exits while training goes on."""
    restart = os.environ.get("SLURM_RESTART_COUNT", "")
    return Holder(
        host=host_name(),
        machine=None if pid is None else _machine(),
        pid=pid,
        started=None if pid is None else _own_start(pid) if pid == os.getpid() else _start_of(pid),
        slurm_job=os.environ.get("SLURM_JOB_ID") or None,
        slurm_restart=int(restart) if restart.isdecimal() else 0,
    )


def why_gone(holder: Holder, here: Holder) -> str | None:
    """The proof that a holder is gone, if there is one."""
    is_same_job = holder.slurm_job is not None and holder.slurm_job == here.slurm_job
    if is_same_job and holder.slurm_restart < here.slurm_restart:
        return f"SLURM job {holder.slurm_job} was started again"
    if holder.pid is None or holder.machine != _machine() or holder == here:
        return None
    from eventlog.training.processes import find_tree

    if _is_alive(holder.pid, holder.started) or find_tree(mark_of(holder)):
        return None
    return f"process {holder.pid} is gone"


def mark_of(holder: Holder) -> str:
    """How the mark on a wrapper's commands starts. While one lives, the holder is not gone."""
    return f"{holder.pid}-{holder.started}-"


def _is_alive(pid: int, started: int | None) -> bool:
    import psutil

    if not psutil.pid_exists(pid):
        return False
    try:
        if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            return False
    except psutil.Error:
        return psutil.pid_exists(pid)
    now = _start_of(pid)
    return started is None or now is None or abs(now - started) < _START_TOLERANCE_MS


def _start_of(pid: int) -> int | None:
    import psutil

    try:
        booted = psutil.boot_time()
        return max(0, round((psutil.Process(pid).create_time() - booted) * 1000))
    except psutil.Error:
        return None


_own_start = cache(_start_of)


@cache
def _machine() -> str:
    """Notebook VMs and containers share host names, so the boot and the pid namespace count too."""
    try:
        boot = read_if_there("/proc/sys/kernel/random/boot_id")
        place = f"{boot!r} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        import psutil

        place = str(psutil.boot_time())
    return sha256(os.fsencode(f"{host_name()} {place}")).hexdigest()[:16]
