"""Next-token distributions for many contexts that share most of their tokens."""
