"""Hook points: where a model's activations are read and replaced."""
