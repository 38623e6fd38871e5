"""The teacher: its prompt, its contrastive decoding, and checks on what it writes."""
