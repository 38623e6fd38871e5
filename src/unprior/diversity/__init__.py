"""How much variety a sampler setting gives, and what it costs."""
