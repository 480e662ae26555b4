"""Whatever breaks in the fast path, tracking goes on with the same IDs and one warning."""

import os
import subprocess
import sys
import threading
import types

import jax
import numpy as np
import pytest

import cuetrack_jax as ct
from cuetrack_jax.runtime import engine, programs
from cuetrack_jax.runtime.xla import compiler, last_pass
from tests import mot
from tests.scenes import BOX, frames_of, live_ids, scene_table


class OneStage(ct.Tracker):
    """Quick to compile."""

    def stages(self):
        return [ct.Stage(ct.HIGH, ct.TENTATIVE | ct.TRACKED | ct.LOST, ct.OverlapCost(), 0.8)]


TABLE = scene_table(0, frames=30)[0]
FRAMES = frames_of(TABLE)


@pytest.fixture(scope="module")
def expected():
    ids = live_ids(OneStage(), FRAMES)
    assert max(map(max, ids)) > 5
    return ids


@pytest.fixture
def afresh(expected, monkeypatch):
    """As in a new process."""
    for name, value in ("_compiled", {}), ("_locks", {}), ("_warning", threading.Lock()):
        monkeypatch.setattr(programs, name, value)
    monkeypatch.setattr(engine, "_spares", {})


def move_a_private_name(patch):
    patch.delitem(sys.modules, compiler.__name__)
    patch.setitem(sys.modules, "jaxlib._jax", types.ModuleType("jaxlib._jax"))


def remove_an_option(patch):
    patch.setitem(compiler._OPTIONS, "xla_cpu_option_that_is_gone", True)


def rename_the_mark(patch):
    patch.setattr(last_pass, "NATIVE_MARK", "xla_cpu_former_name")
    patch.setattr(last_pass, "BODY_MARK", "cuetrack_not_in_the_cache")


def skip_the_pass(patch):
    patch.setattr(last_pass, "_rewrite", lambda serialised: None)
    patch.setattr(last_pass, "BODY_MARK", "cuetrack_never_rewritten")


def copy_numpys_memory(patch):
    views = compiler._views
    patch.setattr(compiler, "_views", lambda halves, mesh: views(halves.copy(), mesh))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (move_a_private_name, "ImportError"),
        (remove_an_option, "option_that_is_gone"),
        (rename_the_mark, "ignored the mark"),
        (skip_the_pass, ""),
        (copy_numpys_memory, "has not written"),
    ],
)
def test_a_broken_fast_path(damage, cause, expected, afresh, monkeypatch, caplog):
    damage(monkeypatch)
    assert live_ids(OneStage(), FRAMES) == expected
    (message,) = caplog.messages
    assert "plain jit" in message and cause in message


def test_every_path_falls_back_and_in_the_middle_of_a_stream(expected, afresh, monkeypatch, caplog):
    live, batch = ct.LiveTracker(OneStage()), ct.StreamBatch(OneStage(), 2)
    assert live.update(*FRAMES[0][:2]).ids.tolist() == expected[0] and not caplog.messages
    move_a_private_name(monkeypatch)
    assert live.predict(timestamp=0).ids.tolist() == [at for at in sorted(expected[0]) if at > 0]
    batch.join("gate")
    assert [batch.update({"gate": f[:2]})["gate"].ids.tolist() for f in FRAMES] == expected
    (rows,) = ct.track_sequences(OneStage(), [TABLE])
    assert rows[:, mot.ID].tolist() == [at for ids in expected for at in ids if at > 0]
    assert len(caplog.messages) == 1


def test_with_xlas_passes_switched_off(expected):
    script = (
        "import sys, cuetrack_jax; print(any('runtime.xla' in name for name in sys.modules))\n"
        "from tests.runtime.test_fallback import *; print(live_ids(OneStage(), FRAMES))"
    )
    environment = os.environ | {"XLA_FLAGS": "--xla_disable_all_hlo_passes=true"}
    run = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert run.stdout.splitlines() == ["False", str(expected)]
    assert run.stderr.count("plain jit") == 1 and "XLA_FLAGS" in run.stderr


def test_strict_promotion_needs_no_fallback(expected, afresh, caplog):
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert live_ids(OneStage(), FRAMES) == expected
        batch = ct.StreamBatch(OneStage(), 1, devices=jax.local_devices()[:1])
        arrays = jax.device_put((np.array([[BOX]]), np.array([[0.9]]), np.array([1])))
        assert batch.update_arrays(*arrays).ids.tolist() == [[1]]
    assert not caplog.messages


def test_a_fault_in_the_tracker_is_raised_and_not_blamed_on_xla(afresh, caplog):
    class Faulty(ct.Tracker):
        def stages(self):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        ct.LiveTracker(Faulty()).update([BOX], [0.9])
    assert not caplog.messages
