"""A small residual network in NumPy, with a low-rank head and the Gram matrix of its output."""

import numpy as np

import tracer

rng = np.random.default_rng(0)


def weights(rows, columns):
    return rng.standard_normal((rows, columns), np.float32) / np.float32(rows**0.5)


x = rng.standard_normal((24, 48), np.float32)
for layer in range(3):
    with tracer.region(f"layer{layer}"):
        hidden = np.tanh(x @ weights(48, 64))
        x = x + hidden @ weights(64, 48)

with tracer.region("head"):
    narrow = x @ weights(48, 16)
    scores = narrow @ weights(40, 16).T
    gram = scores @ scores.T

print(f"norm={np.linalg.norm(gram):.9g}")
