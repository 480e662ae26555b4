from cuetrack_jax.io.live_frames import Frame  # noqa: F401
