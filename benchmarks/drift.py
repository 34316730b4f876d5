"""Prints how far 1,000 products with one orthogonal fp32 matrix drift, and the bias of one product.

python -m benchmarks.drift cpu|rocm|cuda [--arithmetic hopper] [--sizes N...]
"""

import argparse

import numpy as np

from passes.names import parse_recipe
from replay.executor.executor import Executor
from tracer.specs.abi import Backend
from tracer.support.terminal import table

RECIPES = {name: parse_recipe(name) for name in ("native", "refine(1,1,0)", "residues")}
STEPS, COLUMNS = 1000, 128


def rows_of(executor, n):
    rng = np.random.default_rng(0)
    q = np.linalg.qr(rng.standard_normal((n, n)))[0].astype(np.float32)
    start = rng.standard_normal((n, COLUMNS), np.float32)
    exact = np.linalg.matrix_power(np.float64(q), STEPS) @ start

    def times(recipe, a, b):
        return executor.multiply(recipe, a[None], b[None], np.zeros_like(b)[None]).output[0]

    def bias(recipe, a, b):
        product = np.float64(a) @ b
        return np.vdot(times(recipe, a, b) - product, product) / np.vdot(product, product)

    for name, recipe in RECIPES.items():
        x = start
        for _ in range(STEPS):
            x = times(recipe, q, x)
        error = np.linalg.norm(x - exact) / np.linalg.norm(exact)
        figures = bias(recipe, q, start), bias(recipe, abs(q), abs(start)), error
        yield str(n), name, *(f"{figure:.1e}" for figure in figures)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("backend", choices=[each.name.lower() for each in Backend])
    parser.add_argument("--arithmetic", default="ieee")
    parser.add_argument("--sizes", nargs="+", type=int, default=[128, 1024])
    options = parser.parse_args()
    recipes, backend = filter(None, RECIPES.values()), Backend[options.backend.upper()]
    with Executor(recipes, backend, arithmetic=options.arithmetic) as executor:
        rows = [row for n in options.sizes for row in rows_of(executor, n)]
    head = (">n", "recipe", ">bias", ">on positive data", f">error after {STEPS}")
    print(executor.description, *table(head, rows), sep="\n")


if __name__ == "__main__":
    main()
