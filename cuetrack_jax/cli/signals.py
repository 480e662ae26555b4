"""The signals that ask a command to stop: Ctrl-C, `kill`, and a terminal that closes."""

import _thread
import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # each system lacks one
# An exception crashes the import of a native module, and JAX's collector callback swallows it.
_DELICATE = ("_find_and_load", "_xla_gc_callback")
_PAUSE, _MOST_PAUSES = 0.05, 100


@contextlib.contextmanager
def on_stop_signal(stop: Callable[[], object]) -> Iterator[None]:
    """Calls `stop` in their place. A signal that is ignored, as under nohup, stays so.

    During an import, the signal waits for some seconds at most.
    """
    pauses = iter(range(_MOST_PAUSES))

    def handle(number: int, frame: FrameType | None) -> None:
        is_delicate = any(one.f_code.co_name in _DELICATE for one, _ in traceback.walk_stack(frame))
        if is_delicate and next(pauses, None) is not None:
            threading.Timer(_PAUSE, _thread.interrupt_main, [number]).start()
        else:
            stop()

    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    handled = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in handled}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def interrupt() -> None:
    raise KeyboardInterrupt
