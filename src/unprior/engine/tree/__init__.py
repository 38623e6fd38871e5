"""The fast path, on which contexts share the keys and values of common prefixes."""
