"""Where tasks run: in this process, in several on this machine, or on a Dask cluster."""

import contextlib
import functools
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any

from cuetrack_jax.errors import InputError

logger = logging.getLogger(__name__)

SetUp = Callable[[], object]  # called once in each worker process, to which it is sent by name

_CONNECT_SECONDS = 10


class Workers:
    """One worker: this process itself, which has finished a task when `submit` returns."""

    is_here = True
    deaths: tuple[type[Exception], ...] = ()  # what a task raises if its worker has died

    @property
    def slots(self) -> int:
        """How many tasks to have under way."""
        return 1

    def submit(self, function: Callable, *arguments: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        """Abandons the tasks that are under way."""


@contextlib.contextmanager
def open_workers(count: int, cluster: str | None, set_up: SetUp | None = None) -> Iterator[Workers]:
    if count < 1:
        raise InputError(f"`workers` is {count}; it must be at least 1")
    if cluster and count > 1:
        raise InputError("a `cluster` has its own workers; leave out `workers`")
    workers = (
        _Cluster(cluster, set_up)
        if cluster
        else _Processes(count, set_up)
        if count > 1
        else Workers()
    )
    with contextlib.closing(workers):
        yield workers


class _Processes(Workers):
    """Each is a pool of its own, so that one's death fails only its own task.

    Each keeps to its share of the cores, by which the networks also choose their threads.
    """

    is_here, deaths = False, (BrokenProcessPool,)

    def __init__(self, count: int, set_up: SetUp | None) -> None:
        self._context, self._set_up = multiprocessing.get_context("spawn"), set_up
        self._lifeline, self._our_end = self._context.Pipe(duplex=False)
        self._pools: list[ProcessPoolExecutor | None] = [None] * count
        self._tasks: list[Future | None] = [None] * count

    @property
    def slots(self) -> int:
        return len(self._pools)

    def submit(self, function: Callable, *arguments: Any) -> Future:
        at = next(at for at, task in enumerate(self._tasks) if task is None or task.done())
        with contextlib.suppress(BrokenProcessPool):
            if pool := self._pools[at]:
                task = self._tasks[at] = pool.submit(_call, self._set_up, function, *arguments)
                return task
        start = (self._lifeline, _share_of_cores(at, self.slots))
        self._pools[at] = ProcessPoolExecutor(1, self._context, _start_worker, start)
        return self.submit(function, *arguments)

    def close(self) -> None:
        self._our_end.close()
        for pool in filter(None, self._pools):
            pool.shutdown()
        self._lifeline.close()


def _share_of_cores(worker: int, workers: int) -> list[int]:
    """Empty where the system cannot hold a process to some cores."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return (
        cores[worker::workers] if workers <= len(cores) else cores[worker % (len(cores) or 1) :][:1]
    )


def _start_worker(lifeline: Connection, cores: list[int]) -> None:
    """A worker ends when its parent closes the `lifeline`, as it also does by being killed."""

    def end_with_parent() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if cores:
        os.sched_setaffinity(0, cores)
    threading.Thread(target=end_with_parent, daemon=True).start()


class _Cluster(Workers):
    """Dask gives a dead worker's tasks to another. Their results are files, so none is lost."""

    is_here = False

    def __init__(self, address: str, set_up: SetUp | None) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError('`cluster` needs Dask: pip install ".[cluster]"') from None
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None
        self._executor, self._set_up = self._client.get_executor(pure=False), set_up
        self.deaths = (distributed.KilledWorker,)
        if not self._client.nthreads():
            logger.warning("%s: has no workers yet; waiting for one", address)

    @property
    def slots(self) -> int:
        """Workers may come and go. Each has its next task at hand."""
        return 2 * sum(self._client.nthreads().values()) or 1

    def submit(self, function: Callable, *arguments: Any) -> Future:
        return self._executor.submit(functools.partial(_call, self._set_up, function, *arguments))

    def close(self) -> None:
        self._client.close()


def _call(set_up: SetUp | None, function: Callable, *arguments: Any) -> Any:
    if set_up:
        _once(set_up)
    return function(*arguments)


@functools.cache
def _once(set_up: SetUp) -> object:
    return set_up()
