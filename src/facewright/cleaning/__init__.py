"""CAST: cleaning automatically by self-training (Zhu et al., arXiv 2103.04098)."""
