"""The tree on a GPU: attention as Triton kernels, and decoding steps as CUDA graphs."""
