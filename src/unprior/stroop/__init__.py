"""The Stroop test: how much a word's usual meaning interferes with a local definition."""
