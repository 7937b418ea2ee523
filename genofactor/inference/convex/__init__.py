"""Convex solvers for linear classifiers: proximal steps for any loss and penalty, column generation for the hinge."""
