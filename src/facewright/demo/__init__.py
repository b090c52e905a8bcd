"""The demo's photos, its planted label noise and its score."""
