"""Runs the pure step on NumPy arrays: for one camera, for many, and for recordings.

`live`, `streams` and `recordings` feed an `Engine`. It keeps the streams' states in a store, and
calls a compiled `Program` on them.
"""
