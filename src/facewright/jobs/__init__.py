"""Whole jobs on a user's own files, with no workspace: what the one-shot commands call."""
