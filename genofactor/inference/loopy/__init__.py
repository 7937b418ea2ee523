"""Approximate inference by loopy belief propagation."""
