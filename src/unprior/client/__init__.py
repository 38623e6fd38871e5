"""The client for models behind an OpenAI-compatible server."""
