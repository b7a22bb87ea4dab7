"""A callback for Lightning, under either of its package names."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from eventlog.callbacks.recorder import Recorder
from eventlog.training.exceptions import failure_of
from eventlog.training.handles import Run

__all__ = ["EvlogCallback"]


def _package() -> str:
    """The two names hold separate classes, and a trainer takes only its own."""
    is_old_name = "pytorch_lightning" in sys.modules and "lightning" not in sys.modules
    return "pytorch_lightning" if is_old_name or not find_spec("lightning") else "lightning.pytorch"


_lightning = import_module(_package())
if TYPE_CHECKING:
    from lightning.pytorch import Callback
else:
    Callback = _lightning.Callback


class EvlogCallback(Callback):
    """Records the run, each checkpoint saved during `fit`, and any failure. It consumes no shard.

    `run` is `log.run(...)` or a name. Under `evlog run` it can be left out.
    """

    def __init__(self, run: Run | str | None = None) -> None:
        self._recorder = Recorder(run)
        self._followed: Any = None

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._stop_following()
        if stage == "fit":
            seed = os.environ.get("PL_GLOBAL_SEED", "")
            self._recorder.begin(int(seed) if seed.isdecimal() else None, trainer.world_size)
            self._follow_saves(trainer)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._recorder.failed(failure_of(exception))

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._stop_following()
        self._recorder.end()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_followed": None}

    def _follow_saves(self, trainer: Any) -> None:
        """`on_save_checkpoint` comes before the write, and has no path. So follow the write."""
        writer = trainer.strategy.checkpoint_io
        if isinstance(writer, _lightning.plugins.io.AsyncCheckpointIO):
            self._followed = writer.checkpoint_io  # called on the thread that does the writing
            self._followed.save_checkpoint = self._after_write(self._followed.save_checkpoint)
        else:
            self._followed = trainer  # whose save ends with a barrier over all ranks
            trainer.save_checkpoint = self._after_save(trainer, trainer.save_checkpoint)

    def _after_save(self, trainer: Any, save: Callable[..., None]) -> Callable[..., None]:
        def save_and_record(filepath: Any, *args: Any, **options: Any) -> None:
            save(filepath, *args, **options)
            self._recorder.saved(os.fspath(filepath), trainer.global_step)

        return save_and_record

    def _after_write(self, write: Callable[..., None]) -> Callable[..., None]:
        def write_and_record(checkpoint: Any, path: Any, *args: Any, **options: Any) -> None:
            write(checkpoint, path, *args, **options)
            self._recorder.saved(os.fspath(path), checkpoint.get("global_step"))

        return write_and_record

    def _stop_following(self) -> None:
        followed, self._followed = self._followed, None
        if followed is not None:
            vars(followed).pop("save_checkpoint", None)
