import ast
import subprocess
import sys
from pathlib import Path

import cuetrack_jax

LAYERS = [
    *("errors", "limits", "table", "core", "trackers", "io", "runtime", "refinement"),
    *("synthetic",),
    *("models", "detectors", "pipeline", "evaluation", "tuning", "training", "analysis", "cli"),
]


def test_imports_point_downward():
    root = Path(cuetrack_jax.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        layer = LAYERS.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("cuetrack_jax"):
                for name in node.names:
                    imported = f"{node.module}.{name.name}".split(".")[1]
                    assert LAYERS.index(imported) <= layer, f"{path} imports {imported}"


def test_the_library_is_light_and_changes_no_jax_setting():
    script = (
        "import sys, jax; before = dict(jax.config.values)\n"
        "import cuetrack_jax as ct; ct.LiveTracker(ct.cuetrack()).update([], [])\n"
        "heavy = {'flax', 'cv2', 'orbax', 'trackeval'} & set(sys.modules)\n"
        "print(before == jax.config.values, heavy)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True set()\n"
