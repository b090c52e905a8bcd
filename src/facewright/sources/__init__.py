"""Sources of photos: each kind is listed as the same table, and read back through it."""
