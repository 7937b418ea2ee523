"""Seeded data with known truth."""
