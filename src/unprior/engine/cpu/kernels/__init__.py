"""The CPU's kernels: Python that Numba compiles for this processor, once, and keeps on disk."""
