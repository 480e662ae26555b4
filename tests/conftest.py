import os
import signal
from pathlib import Path

import jax
import pytest

# No test downloads weights unless asked to. The hub's client reads this when it is imported.
os.environ.setdefault("HF_HUB_OFFLINE", "1")


def pytest_configure(config):
    # A shell's background jobs ignore Ctrl-C, which some tests send.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A file's tests share fixtures and traced programs, so they go to one worker.
    if getattr(config.option, "dist", None) == "load":
        config.option.dist = "loadfile"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A worker cannot send captured text that holds a file name which is not UTF-8."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """Workers and subprocesses share one cache for the run, and leave the user's alone."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds MOT17/, MOT15/, DanceTrack/ and weights/."""
    if not os.environ.get("CUETRACK_DATA"):
        pytest.skip("CUETRACK_DATA is not set")
    return Path(os.environ["CUETRACK_DATA"]).resolve()
