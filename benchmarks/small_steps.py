"""Makes many tiny GEMMs with NumPy or PyTorch, and prints what overhead.py reads."""

import sys
import time
import timeit

ROUNDS = 30

if sys.argv[1] == "numpy":
    import numpy as np

    a, b = np.ones((2, 4, 4), np.float32)
    step, steps = (lambda: a @ b), 3000
else:
    import torch

    # In training mode the layer takes the ordinary route through its modules, not a fused one.
    layer = torch.nn.TransformerEncoderLayer(32, 2, 64, dropout=0)
    tokens = torch.ones(8, 1, 32)
    step, steps = (lambda: layer(tokens)), 100

times = timeit.repeat(step, timer=time.process_time, number=steps, repeat=ROUNDS)
print(1e6 * min(times) / steps, ROUNDS * steps)
