"""Exact inference on any graph, by contracting its tables two at a time."""
