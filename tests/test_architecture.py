import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import cuetrack_jax

LAYERS = [
    *(
        "errors",
        "limits",
        "table",
        "frame_index",
        "recording",
        "core",
        "trackers",
        "io",
        "runtime",
        "refinement",
    ),
    *("sequences", "synthetic"),
    *(
        "models",
        "detectors",
        "pipeline",
        "evaluation",
        "tuning",
        "training",
        "analysis",
        "export",
        "archive",
        "cli",
    ),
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


def test_no_import_goes_in_a_circle():
    root, imports = Path(cuetrack_jax.__file__).parent, {}
    for path in root.rglob("*.py"):
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        nodes = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)]
        imports[module] = [n.module for n in nodes]
        imports[module] += [f"{n.module}.{name.name}" for n in nodes for name in n.names]
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 200


def test_the_library_is_light_and_changes_no_jax_setting():
    script = (
        "import sys, jax; before = dict(jax.config.values)\n"
        "import cuetrack_jax as ct; ct.LiveTracker(ct.cuetrack()).update([], [])\n"
        "heavy = {'flax', 'cv2', 'orbax', 'trackeval', 'pycocotools'} & set(sys.modules)\n"
        "print(before == jax.config.values, heavy)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True set()\n"
