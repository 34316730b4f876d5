"""Asks the executor, with no GPU, which path a product takes with the fused kernel and without."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from passes.recipe import Format, Recipe
from replay.executor.abi import Way
from replay.executor.image import Image
from replay.executor.library import LoadedPlan
from replay.executor.trial.checks import Check, checks
from replay.executor.trial.times import RECIPES, Case, Shape
from tracer.specs.abi import DType


def image_by(way: Way, image: Image) -> Image:
    """The image on which products go this way, if any path lets them."""
    return image if way == Way.FUSED else replace(image, fused_path="")


class Ways:
    """For an image that has no measured times, and so takes the fused kernel wherever it can."""

    def __init__(self, image: Image, recipes: Iterable[Recipe | None] = ()) -> None:
        self._image, self._checks = image, list(checks(image.gpu))
        known = [*filter(None, recipes), *(check.recipe for check in self._checks)]
        self._fused, self._library = (
            LoadedPlan(known, [replace(image_by(way, image), code=b"")])
            for way in (Way.FUSED, Way.LIBRARY)
        )

    def path(self, case: Case) -> str:
        """The title of the path that runs it, or "" if the vendor's GEMM does."""
        return self._plan(case).path(case.recipe, case.record())[0] if case.recipe else ""

    def estimate(self, case: Case) -> float:
        return float(self._plan(case).seconds(case.recipe, case.record()[None])[0])

    def of(self, dtype: DType, shape: Shape, recipe: Recipe) -> list[Case]:
        """The product by each path that can take it and has not failed, the fused one first."""
        if recipe.format not in self._image.gpu.formats:
            return []
        cases = {self.path(x := Case(dtype, shape, way, recipe)): x for way in _OUR_WAYS}
        return [case for path, case in cases.items() if path not in self._image.failed_paths]

    def to_check(self) -> Iterator[tuple[Check, Case]]:
        for check in self._checks:
            for case in self.of(check.dtype, check.shape, check.recipe):
                if check.only_on in ("", self.path(case)):
                    yield check, case

    def to_time(self, dtype: DType, shape: Shape) -> list[Case]:
        """The native product comes first."""
        cases = [Case(dtype, shape, Way.NATIVE)]
        if dtype in (DType.FP32, DType.COMPLEX64) and Format.TF32 in self._image.gpu.formats:
            cases.append(Case(dtype, shape, Way.VENDOR_TF32))
        return cases + [case for each in RECIPES[dtype] for case in self.of(dtype, shape, each)]

    def _plan(self, case: Case) -> LoadedPlan:
        return self._fused if case.way == Way.FUSED else self._library


_OUR_WAYS = (Way.FUSED, Way.LIBRARY)  # where both take one path, the last names it
