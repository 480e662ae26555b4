"""All that leans on XLA's and jaxlib's internals, to make small programs fast on a CPU.

Only `programs.py` imports this, when it first compiles. If anything here raises, it uses `jax.jit`.
"""
