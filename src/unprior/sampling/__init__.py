"""Settings, filters and the draw: from logits to a token."""
