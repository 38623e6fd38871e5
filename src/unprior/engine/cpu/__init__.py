"""Packed weights and fused layers, for speed on a CPU."""
