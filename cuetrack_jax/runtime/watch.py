from cuetrack_jax.runtime.results import why_no_tracks  # noqa: F401
