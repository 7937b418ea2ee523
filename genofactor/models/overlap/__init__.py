"""Clone overlap: the posterior over shared lengths for pairs of fingerprints, and maps built from it."""
