"""A blinded comparison of two conditions by people."""
