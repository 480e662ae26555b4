"""Real processes, real kills, and a real Dask scheduler on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from cuetrack_jax.archive import queue
from cuetrack_jax.archive.workers import open_workers
from cuetrack_jax.errors import InputError
from tests.archive.footage import dying_once, record, results, shorten, track

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

_ROOT = Path(__file__).parents[2]
_PATIENCE = 600  # seconds, on a machine that is very busy


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A folder with one long video and one that follows it, and one process's result."""
    folder = tmp_path_factory.mktemp("recordings")
    record(folder / "in/a/20261025_080000.mp4", 0, 160)
    record(folder / "in/a/20261025_080016.mp4", 160, 260)
    with pytest.MonkeyPatch.context() as patch:
        shorten(patch.setattr)
        track(folder / "in", folder / "out")
    return folder / "in", results(folder / "out")


@pytest.fixture(autouse=True)
def setting(tmp_path, monkeypatch):
    shorten(monkeypatch.setattr)
    monkeypatch.setenv("PYTHONPATH", str(_ROOT))
    monkeypatch.setenv("DEATH_NOTE", str(tmp_path / "died"))


def wait_for(condition):
    deadline = time.monotonic() + _PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextlib.contextmanager
def started(*arguments):
    with subprocess.Popen([sys.executable, *map(str, arguments)]) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_worker_dies_and_then_the_run_and_nothing_is_lost_or_left_running(unbroken, tmp_path):
    videos, expected = unbroken
    script = (
        "import sys; from tests.archive.footage import *\n"
        "shorten(setattr); track(*sys.argv[1:], dying_once, workers=2)"
    )
    out = tmp_path / "out"
    with started("-c", script, videos, out) as process:
        wait_for(lambda: list(out.glob(".cuetrack/*/handover-*")) or process.poll() is not None)
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    assert (tmp_path / "died").exists()
    _, alive = psutil.wait_procs(workers, 1)
    for worker in alive:
        with contextlib.suppress(psutil.NoSuchProcess):
            wait_for(lambda: worker.status() == psutil.STATUS_ZOMBIE)  # noqa: B023
    done = {path: path.stat().st_mtime_ns for path in out.glob(".cuetrack/*/detections-*")}
    track(videos, out, dying_once)
    assert results(out) == expected
    assert len(done) >= 4 and all(path.stat().st_mtime_ns == when for path, when in done.items())


def test_a_cluster_loses_a_worker_and_gives_the_same_result(unbroken, tmp_path):
    pytest.importorskip("distributed")
    videos, expected = unbroken
    address_file, loopback = tmp_path / "scheduler.json", ("--host", "127.0.0.1", "--no-dashboard")
    loopback += ("--dashboard-address", "127.0.0.1:0")  # Its status pages are served regardless.
    with contextlib.ExitStack() as stack:
        scheduler = ("-m", "distributed.cli.dask_scheduler", "--scheduler-file", address_file)
        stack.enter_context(started(*scheduler, "--port", 0, *loopback))
        text = wait_for(lambda: address_file.exists() and address_file.read_text())
        address = json.loads(text)["address"]
        worker = ("-m", "distributed.cli.dask_worker", address, "--nthreads", 1, "--no-nanny")
        workers = [
            stack.enter_context(started(*worker, "--local-directory", tmp_path, *loopback))
            for _ in range(2)
        ]
        track(videos, tmp_path / "out", dying_once, cluster=address)
        assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    assert results(tmp_path / "out") == expected


def test_a_task_that_always_kills_its_worker_fails_alone(tmp_path, monkeypatch, capsys):
    class DeathError(Exception):
        pass

    def detect(part, *others):
        if part.video.name == "a.mp4":
            raise DeathError
        return original(part, *others)

    original = queue.detecting.detect
    monkeypatch.setattr(queue.detecting, "detect", detect)
    monkeypatch.setattr(queue.Workers, "deaths", (DeathError,))
    for name in "ab":
        record(tmp_path / f"in/{name}.mp4", 0, 20)
    with pytest.raises(InputError, match="1 of the 2 videos"):
        track(tmp_path / "in", tmp_path / "out")
    assert "a.mp4: its worker died each time" in capsys.readouterr().err
    assert "b.csv" in results(tmp_path / "out")


def test_two_runs_cannot_write_the_same_tracks(unbroken, tmp_path):
    with queue._locked(tmp_path / ".cuetrack"), pytest.raises(InputError, match="another run"):
        track(unbroken[0], tmp_path)


def test_without_dask_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\.\[cluster\]"), open_workers(1, "anywhere"):
        pass
