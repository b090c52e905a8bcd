# A vision transformer from scratch. It needs GPUs and millions of faces.
backbone: vit_s
