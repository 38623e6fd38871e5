"""An OpenAI-compatible API on the engine."""
