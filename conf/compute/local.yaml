# This machine: every core for data, and one training process for each GPU.
launcher: local
