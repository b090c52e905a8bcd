"""CIAGAN: a face drawn from a few landmarks, its background and a chosen identity."""
