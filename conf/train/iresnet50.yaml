# ResNet-50 from scratch. It needs a GPU and a large dataset.
backbone: iresnet50
