"""Where in a model a local definition overrides a word's usual meaning, by activation patching."""
