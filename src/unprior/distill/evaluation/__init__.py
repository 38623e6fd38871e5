"""Evaluating students: forced rationales, simulators, the metrics and their report."""
