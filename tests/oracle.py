"""The arithmetic of a recipe in NumPy, summed in fp64, and the inputs that it is judged on."""

import numpy as np


def slices(x, count, axis, scaled):
    """`x` as a list of slices whose sum approaches it. Its lines run along `axis`."""
    rest = x.astype(np.float64)
    scale = 2.0 ** (15 - np.frexp(np.abs(rest).max(axis, keepdims=True))[1]) if scaled else 1.0
    found = []
    for _ in range(count):
        found.append((rest * scale).astype(np.float16) / np.float64(scale))
        rest = rest - found[-1]
        scale = scale * 2**11 if scaled else scale
    return found


def product(a, b, p1, p2, p3, scaled=True):
    x, y = slices(a, max(p2, p3) + 1, -1, scaled), slices(b, max(p1, p3) + 1, -2, scaled)
    return (
        x[0] @ y[0]
        + sum(x[0] @ y[i] for i in range(1, p1 + 1))
        + sum(x[i] @ y[0] for i in range(1, p2 + 1))
        + sum(x[i] @ y[i] for i in range(1, p3 + 1))
    )


def _with_outliers(rng, *shape):
    return np.where(rng.random(shape) < 0.01, 1e5, rng.standard_normal(shape))


def _opposed(rng, m, n, k):
    scales = 2.0 ** np.linspace(-20, 20, k)
    return rng.standard_normal((m, k)) * scales, rng.standard_normal((k, n)) / scales[:, None]


def _softmax(rng, m, n, k):
    weights = np.exp(8 * rng.standard_normal((m, k)))
    return weights / weights.sum(1, keepdims=True), rng.standard_normal((k, n))


def _both(draw):
    return lambda rng, m, n, k: (draw(rng, m, k), draw(rng, k, n))


FAMILIES = {
    "normal": _both(lambda rng, *shape: rng.standard_normal(shape)),
    "positive": _both(lambda rng, *shape: rng.random(shape)),
    "relu": _both(lambda rng, *shape: np.maximum(rng.standard_normal(shape), 0)),
    "near 1e-4": _both(lambda rng, *shape: 1e-4 * rng.standard_normal(shape)),
    "entries of 1e5": _both(_with_outliers),
    "log-normal": _both(
        lambda rng, *shape: rng.standard_normal(shape) * np.exp(4 * rng.standard_normal(shape))
    ),
    "opposed scales": _opposed,
    "softmax": _softmax,
}


def operands(family, m, n, k, seed=0):
    a, b = FAMILIES[family](np.random.default_rng(seed), m, n, k)
    return a.astype(np.float32), b.astype(np.float32)


def errors(result, a, b):
    """The relative Frobenius error, and the largest |error| / (|A|·|B|)."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    exact, size = a @ b, np.abs(a) @ np.abs(b)
    error = np.abs(result - exact)
    return np.linalg.norm(error) / np.linalg.norm(exact), np.max(error / np.maximum(size, 1e-300))
