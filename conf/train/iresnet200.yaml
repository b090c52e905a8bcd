# ResNet-200 from scratch, the paper's best for the 1000 ms track. It needs GPUs and a large dataset.
backbone: iresnet200
