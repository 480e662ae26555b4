"""Support for `shard_map`, where a value's type says along which mesh axes it varies.

A loop's initial value must have the type of its result, and all branches must agree, but a
constant varies along no axis. Outside `shard_map` these functions do nothing.
"""

from typing import Any, TypeVar

import jax

Tree = TypeVar("Tree")


def varying_axes(*values: Any) -> frozenset:
    types = map(jax.typeof, jax.tree.leaves(values))
    return frozenset().union(*(kind.manual_axis_type.varying for kind in types))


def varying_like(tree: Tree, *others: Any) -> Tree:
    """Marks every leaf as varying along each axis on which any leaf of `tree` or `others` does."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    axes = varying_axes(tree, others)

    def marked(leaf: Any) -> Any:
        missing = tuple(sorted(axes - varying_axes(leaf)))
        return jax.lax.pcast(leaf, missing, to="varying") if missing else leaf

    return jax.tree.map(marked, tree)
