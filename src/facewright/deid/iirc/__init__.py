"""IIRC-GAN: a masked U-Net, steered by an identity vector."""
