"""Generated scenes saved as MOTChallenge folders, so that they take the path of real data."""

from pathlib import Path

from PIL import Image

from cuetrack_jax.io.files import write_text
from cuetrack_jax.io.track_files import write_table
from cuetrack_jax.io.warps import write_warps
from cuetrack_jax.synthetic.render import render_frame
from cuetrack_jax.synthetic.scene import Scene, generate_scene


def write_benchmark(root: Path, *, images: bool = False) -> None:
    """The built-in benchmark: a still camera, a panning one, and a panning one on a crowd."""
    scenes = {
        "synthetic-still": generate_scene(1, people=8, pan=0),
        "synthetic-pan": generate_scene(2, people=10),
        "synthetic-crowd": generate_scene(3, people=22),
    }
    for name, scene in scenes.items():
        write_sequence(root / name, scene, images=images)


def write_sequence(folder: Path, scene: Scene, *, images: bool = False) -> None:
    for part in ("gt", "det"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    write_table(folder / "gt" / "gt.txt", scene.ground_truth())
    write_table(folder / "det" / "det.txt", scene.detections())
    write_warps(folder / "warps.txt", scene.warps())
    write_text(
        folder / "seqinfo.ini",
        f"[Sequence]\nname={folder.name}\nimDir=img1\nframeRate={scene.fps:g}\n"
        f"seqLength={scene.frames}\nimWidth={scene.width}\nimHeight={scene.height}\nimExt=.jpg\n",
    )
    if images:
        (folder / "img1").mkdir(exist_ok=True)
        for index in range(scene.frames):
            picture = Image.fromarray(render_frame(scene, index))
            picture.save(folder / "img1" / f"{index + 1:06d}.jpg", quality=92)
