"""SCOTT: distilling a small model whose answers follow its own reasoning."""
