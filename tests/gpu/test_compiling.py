"""The GPU paths compile for an H100, with no GPU. Skipped without the CUDA compiler."""

import pytest

import cuetrack_jax as ct
from benchmarks import gpu, h100

pytestmark = pytest.mark.skipif(not h100.is_available(), reason="needs JAX's CUDA plugin")


@pytest.mark.parametrize(("path", "megabytes"), [("update_arrays", 60), ("track_sequences", 61)])
def test_with_the_kernel_nothing_waits_for_the_host(path, megabytes):
    compiled = h100.compile_for_h100(*gpu.paths(ct.generalist(solver="kernel"), 1024)[path])
    found = h100.footprint(compiled)
    assert found.host_waits == 0 and found.launches > 10
    assert found.megabytes_of_scratch <= megabytes
