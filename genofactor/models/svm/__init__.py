"""The fused SVM: classifiers whose weights are sparse and piecewise constant along the genome."""
