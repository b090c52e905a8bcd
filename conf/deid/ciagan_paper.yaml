# CIAGAN at the paper's size and with its losses, for a GPU.
method: ciagan
steps: 100000
batch_size: 16
learning_rate: 1.0e-4
ciagan:
  size: 128
  width: 32
  prior: false
  siamese: own
  code_dims: 128
  adversarial_weight: 1
  identity_weight: 1
  separation_weight: 1
  reconstruction_weight: 0
