"""Inside `shard_map`, a value's type says along which mesh axes it differs between devices.

A loop's start and a branch's result must have the type of their counterparts, which a constant
lacks. Anywhere else these functions do nothing.
"""

from typing import Any, TypeVar

import jax

Tree = TypeVar("Tree")


def varying_axes(*values: Any) -> frozenset:
    types = map(jax.typeof, jax.tree.leaves(values))
    return frozenset().union(*(kind.manual_axis_type.varying for kind in types))


def varying_like(tree: Tree, *others: Any) -> Tree:
    """With every leaf marked as varying wherever one of them, or of the `others`, does."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    axes = varying_axes(tree, others)

    def marked(leaf: Any) -> Any:
        missing = tuple(sorted(axes - varying_axes(leaf)))
        return jax.lax.pcast(leaf, missing, to="varying") if missing else leaf

    return jax.tree.map(marked, tree)
