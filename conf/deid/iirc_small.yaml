# An IIRC-GAN that trains in minutes on a CPU.
method: iirc
