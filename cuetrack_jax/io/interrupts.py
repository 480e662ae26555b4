"""Keeps JAX from crashing or hanging the process at a Ctrl-C, after a fork, and at exit."""

import contextlib
import os
import signal
import threading
import weakref
from collections.abc import Iterator
from typing import Any

_locks: weakref.WeakSet = weakref.WeakSet()
_has_tracked = _is_forked = _is_exiting = False


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """For importing JAX: a Ctrl-C within the block takes effect at its end."""
    handler, pressed = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def new_lock() -> Any:
    """A lock to hold while in JAX. The interpreter waits for it before it shuts down."""
    global _has_tracked
    _has_tracked, lock = True, threading.RLock()
    _locks.add(lock)
    return lock


def check_process(lock: Any) -> None:
    """Call before entering JAX. Raises where JAX would hang, or abort the process."""
    if _is_forked:  # a fork copies none of XLA's threads
        raise RuntimeError(
            "this process was forked after its parent had tracked, and JAX cannot run in it; "
            'start workers with multiprocessing.get_context("spawn")'
        )
    if _is_exiting and threading.current_thread().daemon:
        with lock:  # after this wait the process is gone, unless it is waiting for this thread
            threading.Condition(lock).wait(5)
        raise SystemExit


def stop_daemon_threads() -> None:
    """Waits until no thread is inside JAX, where Python's way of ending it aborts the process."""
    global _is_exiting
    _is_exiting = True
    for lock in [] if _is_forked else [*_locks]:
        if lock.acquire(timeout=60):  # a compilation may be under way
            lock.release()


def _note_fork() -> None:
    global _is_forked
    _is_forked = _has_tracked


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_note_fork)
