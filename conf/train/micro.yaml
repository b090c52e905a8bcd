# A tiny network from scratch, in minutes on a CPU. For trials: it is far weaker than the others.
backbone: micro
