"""Experiments that the manual reports, and that are not timings."""
