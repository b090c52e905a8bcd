# RegNetX-800MF from scratch, the paper's best for the 100 ms track. It needs a GPU and a large dataset.
backbone: regnet800mf
