"""Saves the states of this process's random generators, so that a call can be repeated."""

import gc
import random
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np


class Generators:
    """The generators of the libraries that have been imported, as they are now."""

    def __init__(self) -> None:
        self._setters = [*_python(), *_numpy(), *_torch()]
        self._cupy_seed = secrets.randbits(63)

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """The block starts with the saved states, and leaves them."""
        self._put_back()
        try:
            with _seeded_cupy(self._cupy_seed):
                yield
        finally:
            self._put_back()

    def _put_back(self) -> None:
        for setter in self._setters:
            setter()


def _python() -> Iterator[Callable[[], object]]:
    yield partial(random.setstate, random.getstate())


def _numpy() -> Iterator[Callable[[], object]]:
    """The global one, and each `default_rng` that the program holds."""
    yield partial(np.random.set_state, np.random.get_state(legacy=False))
    kinds = set(np.random.BitGenerator.__subclasses__())
    for each in [x for x in gc.get_objects() if type(x) in kinds]:
        yield partial(setattr, each, "state", each.state)


def _torch() -> Iterator[Callable[[], object]]:
    if torch := sys.modules.get("torch"):
        yield partial(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_initialized():
            yield partial(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())


@contextmanager
def _seeded_cupy(seed: int) -> Iterator[None]:
    """cuRAND's state cannot be read, so a newly seeded generator stands in for CuPy's."""
    cupy: Any = sys.modules.get("cupy")
    if not (cupy and cupy.cuda.is_available()):
        yield
        return
    own = cupy.random.get_random_state()
    try:
        cupy.random.set_random_state(cupy.random.RandomState(seed))
        yield
    finally:
        cupy.random.set_random_state(own)
