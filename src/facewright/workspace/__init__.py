"""A user's folder: its settings, its pinned inputs and its DVC pipeline."""
