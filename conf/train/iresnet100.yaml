# The ResNet-100 of the WebFace260M paper, from scratch. It needs a GPU and a large dataset.
backbone: iresnet100
