# Train on the machines in `hosts`, reached by ssh or by another `command`. See docs/clusters.md.
launcher: command
