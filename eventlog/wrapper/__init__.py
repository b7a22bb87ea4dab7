"""`evlog run`: trains by running a command, and consumes a shard only on proof of training."""

from eventlog.wrapper.order import Order
from eventlog.wrapper.results import Attempt, Wrapped
from eventlog.wrapper.running import wrap

__all__ = ["Attempt", "Order", "Wrapped", "wrap"]
