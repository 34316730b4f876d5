"""Inverts a matrix by the Newton-Schulz iteration in fp32, and saves the inverse.

Each step corrects the errors of those before it, so only the last few need accurate products.
"""

import sys

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 1536
rng = np.random.default_rng(0)
identity = np.eye(n, dtype=np.float32)
a = identity + rng.standard_normal((n, n), np.float32) / np.float32(3 * n**0.5)

x = a.T / np.float32(3)
for _ in range(10):
    residual = identity - a @ x
    x = x + x @ residual

np.save("inverse.npy", x)
print(f"residual={np.abs(residual).max():.2e}")
