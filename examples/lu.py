"""Factors a matrix tile by tile, with no pivoting between tiles, and saves the factors."""

import numpy as np

TILES, SIZE = 4, 64

a = np.random.default_rng(0).standard_normal((TILES * SIZE,) * 2, np.float32)
a += 8 * np.eye(len(a), dtype=np.float32)
tile = a.reshape(TILES, SIZE, TILES, SIZE).swapaxes(1, 2)
for k in range(TILES - 1):
    inverse = np.linalg.inv(tile[k, k])
    for i in range(k + 1, TILES):
        tile[i, k] = tile[i, k] @ inverse
        for j in range(k + 1, TILES):
            tile[i, j] -= tile[i, k] @ tile[k, j]

np.save("factors.npy", a)
