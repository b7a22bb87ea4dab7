"""A callback for the Hugging Face `Trainer`."""

import atexit
import os
import sys
from types import TracebackType
from typing import Any

from transformers import TrainerCallback
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from eventlog.callbacks.recorder import Recorder
from eventlog.training.exceptions import failure_of
from eventlog.training.failing import Failure
from eventlog.training.handles import Run

__all__ = ["EvlogCallback"]


class EvlogCallback(TrainerCallback):
    """Records the run, each checkpoint and any failure. It consumes no shard.

    `run` is `log.run(...)` or a name. Under `evlog run` it can be left out.
    """

    def __init__(self, run: Run | str | None = None) -> None:
        self._recorder = Recorder(run)
        self._step = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._report_unfinished()
        self._recorder.begin(args.seed, args.world_size)
        self._step, self._pid = state.global_step, os.getpid()
        # Trainer has no hook for a failure. An exception that nothing catches is seen on its way
        # out; of one that is caught, all that shows is that training never reached its end.
        self._old_hook, sys.excepthook = sys.excepthook, self._on_uncaught
        atexit.register(self._report_unfinished)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step = state.global_step

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        folder = os.path.join(args.output_dir, f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}")
        tokens = int(state.num_input_tokens_seen) or None
        self._recorder.saved(folder, state.global_step, tokens, by_all=True)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._recorder.end()
        self._unhook()

    def _on_uncaught(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        self._old_hook(kind, error, traceback)
        if os.getpid() == self._pid:
            self._recorder.failed(failure_of(error))

    def _report_unfinished(self) -> None:
        if self._recorder.is_training and os.getpid() == self._pid:
            reason = f"training stopped after step {self._step}, before its end"
            self._recorder.failed(Failure(reason))
            self._unhook()

    def _unhook(self) -> None:
        atexit.unregister(self._report_unfinished)
        if sys.excepthook == self._on_uncaught:
            sys.excepthook = self._old_hook
