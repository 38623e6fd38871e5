"""The diversity metrics, and the paired tests that compare two conditions on them."""
