"""Products for the fused kernel and the library path of a Hopper GPU.

To record them, run `pytest tests/replay/executor/test_emulation.py -m gpu` with
`GEMMTRACE_RECORD=tests/support/recorded`. Only a
corner of each is kept, which depends on the first lines of the factors alone.
"""

from dataclasses import dataclass

import numpy as np

from passes.names import parse_recipe

CORNER = 12
TEXTBOOK = "refine(1,1,0, scaling=none, accumulate=plain)"


@dataclass(frozen=True)
class Case:
    recipe: str
    fused: bool
    k: int
    positive: bool = False
    size: int = 264
    row_major: bool = True
    alpha: float = 1
    beta: float = 0
    exact: bool = True
    """False where the vendor's library may choose another order along k."""
    compared: int = 264
    """The lines that are emulated. Their product must be cut along k as the whole one is."""

    def operands(self, lines):
        def draw(seed, shape):
            random = np.random.RandomState(seed)  # whose numbers never change
            return np.float32(
                (random.random_sample if self.positive else random.standard_normal)(shape)
            )

        a, b = draw(1, (lines, self.k)), draw(2, (lines, self.k)).T
        return a, b, np.outer(draw(3, lines), draw(4, lines))

    def multiply(self, executor, lines):
        a, b, c = self.operands(lines)
        c = np.asarray(c, order="C" if self.row_major else "F")
        recipe = parse_recipe(self.recipe)
        return executor.multiply(recipe, a[None], b[None], c[None], self.alpha, self.beta)


CASES = {
    "fused": Case("refine(1,1,0)", True, 1000),
    "fused-columns": Case("refine(1,1,0)", True, 1000, row_major=False),
    "fused-long": Case("refine(1,1,0)", True, 8192, positive=True, size=2048, compared=120),
    "fused-short": Case("refine(1,1,0)", True, 21),
    "fused-scalars": Case("refine(1,1,0)", True, 200, alpha=0.3, beta=-1.7),
    "fused-unscaled": Case("refine(1,1,0, scaling=none)", True, 500),
    "fused-000": Case("refine(0,0,0)", True, 500),
    "fused-100": Case("refine(1,0,0)", True, 500),
    "fused-010": Case("refine(0,1,0)", True, 500),
    "library": Case("refine(1,1,0)", False, 1024, size=2048, exact=False),
    "library-111": Case("refine(1,1,1)", True, 512, size=2048, alpha=0.3, beta=-1.7, exact=False),
    "library-bf16": Case("refine(1,1,0, format=bf16)", False, 512, size=2048, exact=False),
    "library-tf32": Case("refine(1,1,0, format=tf32)", False, 512, size=2048, exact=False),
    "demote": Case("demote(fp16)", True, 4096, positive=True, size=2048, exact=False),
    "demote-tf32": Case("demote(tf32)", True, 4096, positive=True, size=2048, exact=False),
    "weights": Case("quantize(weights=b)", True, 4096, size=2048, exact=False),
    "textbook": Case(TEXTBOOK, True, 8192, positive=True, size=2048, exact=False),
}
