"""What every command does before and after its work."""

import os
import subprocess
import sys
import time

import jax
import pytest

import cuetrack_jax as ct
from cuetrack_jax.cli import main
from cuetrack_jax.cli.compile_cache import using_compile_cache
from cuetrack_jax.cli.signals import interrupt, on_stop_signal
from cuetrack_jax.runtime import programs
from cuetrack_jax.runtime.xla import compiler
from tests.runtime.test_fallback import FRAMES, OneStage
from tests.scenes import live_ids


def test_a_saved_program_is_loaded_without_tracing_and_a_damaged_one_is_made_again(
    tmp_path, monkeypatch, caplog
):
    def compilations(tracker):
        monkeypatch.setattr(programs, "_compiled", {})
        calls.clear()
        with using_compile_cache():
            ids.append(live_ids(tracker, FRAMES))
        return len(calls)

    calls, ids, compile_ = [], [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *given: calls.append(1) or compile_(*given))
    values = jax.config.values | {"jax_compilation_cache_dir": str(tmp_path)}
    monkeypatch.setattr(type(jax.config), "values", values)
    assert [compilations(ct.bytetrack()), compilations(ct.bytetrack())] == [1, 0]
    (saved,) = tmp_path.glob("tracker-*")
    saved.write_bytes(saved.read_bytes()[:-9])
    assert [compilations(ct.bytetrack()), compilations(ct.bytetrack())] == [1, 0]
    assert ids == ids[:1] * 4 and not caplog.messages
    assert compilations(OneStage()) == 1 and list(tmp_path.glob("tracker-*")) == [saved]


@pytest.mark.parametrize("given", [None, "true"])
def test_a_command_takes_gpu_memory_as_needed_unless_told_otherwise(given, monkeypatch):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.setenv(name, "true")
    if given is None:
        monkeypatch.delenv(name)
    with pytest.raises(SystemExit):
        main.main(["count", "--help"])
    assert os.environ[name] == (given or "false")


def test_a_stop_signal_waits_for_the_end_of_an_import(tmp_path, monkeypatch):
    (tmp_path / "pressing.py").write_text("import signal; signal.raise_signal(signal.SIGTERM)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeyboardInterrupt), on_stop_signal(interrupt):
        import pressing  # noqa: F401

        for _ in range(100):
            time.sleep(0.05)
    assert sys.modules.pop("pressing")


def test_ctrl_c_waits_until_jax_has_been_imported():
    script = (
        "import signal, sys\n"
        "def press(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'jaxlib._jax':\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "sys.addaudithook(press)\n"
        "try: import cuetrack_jax.cli.main\n"
        "except KeyboardInterrupt: print('jax.numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
