"""Named test sets: their settings, their stored crops, and scoring a model on them."""
