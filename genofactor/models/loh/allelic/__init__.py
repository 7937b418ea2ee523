"""The allelic model: signals, survey, the test for aberration, purity, evidence and results, in that order."""
