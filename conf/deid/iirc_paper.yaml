# IIRC-GAN at the paper's size, with its losses and optimiser, for a GPU.
method: iirc
steps: 100000
batch_size: 16
learning_rate: 2.0e-4
iirc:
  network: plain
  size: 128
  square: 78
  width: 64
  identity_dims: 64
  optimiser: rmsprop
  own_share: 1
  adversarial_weight: 1
  reconstruction_weight: 5
  own_ssim_weight: 1
  new_ssim_weight: 1
  own_identity_weight: 1
  new_identity_weight: 1
  distance_weight: 0.2
  separation_weight: 0
  tone_weight: 0
  seam_weight: 0
  roughness_weight: 0
  straying_weight: 0
