# Submit each training job to Slurm, and wait for it. See docs/clusters.md.
launcher: slurm
cores: 8
