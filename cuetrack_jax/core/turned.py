from cuetrack_jax.core.shapes.oriented import wrapped  # noqa: F401
