"""The privacy audit: what a de-identified candidate still gives away."""
