"""Factors put together, fitted, and returning named results."""
