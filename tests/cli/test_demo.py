import numpy as np
from PIL import Image

from cuetrack_jax.cli.main import main
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.io.tables import read_tracks
from cuetrack_jax.io.video import open_video
from cuetrack_jax.synthetic.scene import generate_scene


def test_the_demo_writes_a_video_a_picture_and_tracks_that_follow_the_scene(tmp_path):
    main(["demo", "--out", str(tmp_path), "--frames", "30"])
    frames = [frame.image for frame in open_video(tmp_path / "demo.mp4").read()]
    still = np.asarray(Image.open(tmp_path / "demo.png")).astype(np.int16)
    assert len(frames) == 30
    assert min(np.abs(frame - still).mean() for frame in frames) < 3
    truth = generate_scene(0, frames=30, width=960, height=540).ground_truth()
    assert score({"demo": Case(truth, read_tracks(tmp_path / "tracks.txt"))})[COMBINED]["IDF1"] > 75
