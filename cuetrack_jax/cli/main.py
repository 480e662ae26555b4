"""The `cuetrack` command, and what every command does before and after its work."""

import gc
import importlib
import io
import os
import sys

from cuetrack_jax.cli.compile_cache import using_compile_cache
from cuetrack_jax.cli.notes import showing_notes, with_flags
from cuetrack_jax.cli.signals import interrupt, on_stop_signal
from cuetrack_jax.errors import InputError, printable

# Name -> module and summary. Modules load on demand: most need none of Flax, Orbax or OpenCV.
_COMMANDS = {
    "track": ("track", "track a video, image folder, camera or detections file"),
    "count": ("count", "count line crossings and zone visits in a file of tracks"),
    "report": ("report", "show tracks, counts and mistakes on a page that opens from disk"),
    "convert": ("convert", "write tracks in another format, or as a data set"),
    "demo": ("demo", "render a generated scene with its tracks"),
    "eval": ("evaluate", "track a benchmark and score the results"),
    "tune": ("tune", "search for a tracker's best settings on labelled sequences"),
    "ablate": ("ablate", "score the variants that the Cue-Tracker paper compares"),
    "train rgtrack": ("train_rgtrack", "train RGTrack's network"),
    "train reid": ("train_reid", "train the appearance network"),
    "train refiner": ("train_refiner", "train hindsight's networks on generated scenes"),
}


def main(argv: list[str] | None = None) -> None:
    if argv is None:  # the process is ours, and what has been imported stays to its end
        argv = sys.argv[1:]
        gc.freeze()  # which spares the collector looking through it again and again
    for name in _COMMANDS:
        words = name.split()
        if argv[: len(words)] == words:
            return run(name, argv[len(words) :], prog=f"cuetrack {name}")
    if argv and argv[-1] not in ("-h", "--help"):
        sys.exit(f"error: {' '.join(argv[:2])!r} is no command; choose from {', '.join(_COMMANDS)}")
    print("usage: cuetrack COMMAND [--help]\n")
    for name, (_, summary) in _COMMANDS.items():
        print(f"  {name:<15}{summary}")
    return None


def run(command: str, argv: list[str], prog: str) -> None:
    """Runs a command, ending the user's mistakes in one line and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # JAX would take three quarters of a GPU's memory, and leave little to ONNX Runtime or others.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        with showing_notes(), using_compile_cache(), on_stop_signal(interrupt):
            importlib.import_module(f"cuetrack_jax.cli.{_COMMANDS[command][0]}").main(argv, prog)
    except InputError as error:
        sys.exit(f"error: {printable(with_flags(str(error)))}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"error: {printable(cause)}")
    except UnicodeEncodeError as error:  # from a library that takes only UTF-8 names
        name = printable(error.object[max(error.start - 60, 0) : error.end + 60])
        sys.exit(f"error: {name}: this name is not UTF-8; rename the file")
    except ImportError as error:
        if "libGL" not in str(error) and "libgthread" not in str(error):
            raise
        sys.exit(f"error: OpenCV cannot load ({error}); run: apt-get install libgl1 libglib2.0-0")
    except KeyboardInterrupt:
        sys.exit(130)
