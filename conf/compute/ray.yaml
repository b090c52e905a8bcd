# Train on the Ray cluster that this machine belongs to. See docs/clusters.md.
launcher: ray
