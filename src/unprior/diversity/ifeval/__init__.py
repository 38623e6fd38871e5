"""IFEval: what a sampler setting costs in following instructions."""
