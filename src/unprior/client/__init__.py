"""The client for models behind an OpenAI-compatible server.

`sampling.draw` takes a served model or a local one, so a study needs one code path for both.
"""
