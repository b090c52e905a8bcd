"""Blocked cosine kernels, shared by cleaning, evaluation and the privacy audit."""
