"""The cost models against published figures, and users' tables against what they list."""

import codecs
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.costs import against_a_program, fitted_rates, recipe_of
from passes.names import parse_recipe
from replay.commands import arithmetic_option, target_option
from replay.costs import Shapes, load_costs
from replay.costs.guard import Trips
from replay.costs.model import Model
from replay.executor.emulation import default_target
from replay.executor.image import absent_image
from replay.gpus.table import BY_NAME
from tracer.errors import GemmtraceError
from tracer.specs.abi import DType
from tracer.trace.model import Frame, Site

REFINE, FP16, TF32 = map(parse_recipe, ("refine(1,1,0)", "demote(fp16)", "demote(tf32)"))
TARGETS = [x for x in target_option(lambda: None).__click_params__[0].type.choices if x != "here"]


def square(n, **others):
    return Shapes(n, n, n, **others)


def random_shapes():
    return Shapes(*np.exp2(np.random.default_rng(0).uniform(0, 17, (3, 2000))).astype(int))


def gain(costs, shapes, recipe):
    return costs.seconds(shapes, None) / costs.seconds(shapes, recipe)


@pytest.mark.parametrize(
    ("target", "most"), [("mi100", 1.335), ("mi250x", 1.335), ("mi300x", 2.67), ("mi355x", 5.335)]
)
def test_three_products_gain_no_more_than_the_data_sheet_allows(target, most):
    costs = load_costs(target)
    assert gain(costs, random_shapes(), REFINE).max() < most
    assert gain(costs, Shapes(2**18, 2**18, 2**14), REFINE) == pytest.approx(most, rel=0.05)
    assert f"at most {most - 0.001:.2f} times" in costs.notes(square(8))[0]


def test_a_format_that_the_hardware_lacks_has_no_time():
    for target, lacks in (("mi100", True), ("mi250x", True), ("mi300x", False)):
        costs = load_costs(target)
        assert np.isinf(costs.seconds(square(512), TF32)) == lacks
        assert np.isinf(costs.vendor_tf32(square(512))) == lacks


def test_hopper_agrees_with_programs_timed_apart_from_the_fit():
    costs, large = load_costs(), square([4096, 8192])
    assert large.flop / costs.seconds(large, None) == pytest.approx(51e12, rel=0.15)
    assert gain(costs, large, REFINE) == pytest.approx(3.9, rel=0.25)
    assert gain(costs, Shapes([64, 256, 1], [64, 256, 4096], [64, 256, 4096]), REFINE).max() < 1
    # As many products as (1,1,0), but not fused.
    assert gain(costs, large, parse_recipe("refine(2,0,0)")).max() < 1
    ratios, gains = against_a_program(costs)
    assert np.median(ratios) == pytest.approx(1, abs=0.2)
    assert ratios.min() > 1 / 2 and ratios.max() < 2
    assert np.all((ratios * gains)[gains > 1.5] > 1)


@pytest.mark.parametrize(
    ("dtype", "n", "recipe", "tflops"),
    [
        ("FP32", 4096, "refine(2,2,1, format=bf16)", 31),
        ("FP32", 4096, "quantize(2,2,1)", 124),
        ("FP64", 4096, "refine(2,2,1)", 28.4),
        ("FP64", 8192, "refine(1,1,0)", 192),
        ("FP64", 8192, "residues", 94),
        ("COMPLEX64", 4096, "refine(1,1,0)", 197),
        ("FP64", 4096, "quantize(slices=7)", 34),
    ],
)
def test_hopper_follows_the_path_of_recipes_and_types_outside_the_fit(dtype, n, recipe, tflops):
    """The rates are those of `benchmarks.recipes` on an H200."""
    shapes = square(n, dtype=DType[dtype])
    rate = shapes.flop / load_costs().seconds(shapes, parse_recipe(recipe)) / 1e12
    assert 2 / 3 < rate / tflops < 4 / 3


def test_without_the_fused_kernel_refinement_gains_nothing_on_hopper():
    assert gain(load_costs(kernel="library"), square([2048, 4096]), REFINE).max() < 1
    assert gain(load_costs(kernel="library"), square(4096), FP16) > 5


def test_an_amd_gpu_is_priced_by_the_path_that_its_trial_chose():
    fused, shapes = absent_image(BY_NAME["mi300x"], "a GPU", "auto"), square(2048)
    library = replace(fused, fused_path="")
    assert "for a fused kernel that wins" in Model(fused).notes(shapes)[0]
    assert "for the library path" in Model(library).notes(shapes)[0]
    assert Model(fused).seconds(shapes, REFINE) < 0.8 * Model(library).seconds(shapes, REFINE)
    assert Model(fused).seconds(shapes, FP16) == Model(library).seconds(shapes, FP16)


def test_the_fit_finds_the_rates_that_made_the_times():
    image = load_costs("mi300x").image
    rates = image.rates._replace(fp32=1e14, fp16=8e14, bytes=3e12)
    truth, shapes = Model(replace(image, gpu=replace(image.gpu, rates=rates))), random_shapes()[:60]
    names = "native", "demote(fp16)", "refine(1,1,0)"
    measured = {("fp32", x): (shapes, truth.seconds(shapes, recipe_of(x))) for x in names}
    assert fitted_rates(image, measured)._asdict() == pytest.approx(rates._asdict(), rel=0.02)


def test_one_name_for_a_gpu_serves_both_options():
    options = arithmetic_option(target_option(lambda: None)).__click_params__
    for name in ("MI200", "mi250x", "mi300", "mi300x", "h200"):
        target, arithmetic = (option.type.convert(name, None, None) for option in options)
        assert default_target(arithmetic) == target


@pytest.mark.parametrize("target", TARGETS)
def test_estimates_are_labelled_and_grow_with_the_work(target):
    costs, shapes = load_costs(target), random_shapes()
    assert costs.label.startswith("estimated")
    more = Shapes(shapes.m, shapes.n, shapes.k, 16)
    for recipe in (None, FP16, REFINE, parse_recipe("refine(2,2,1)")):
        assert np.all(costs.seconds(shapes, recipe) > 0)
        assert np.all(costs.seconds(more, recipe) >= costs.seconds(shapes, recipe))
        assert costs.seconds(Shapes([0, -3], 8, 0), recipe).tolist() == [0, 0]
    large = square(8192)
    assert costs.seconds(large, parse_recipe("refine(2,2,1)")) > costs.seconds(large, REFINE)
    complex_time = costs.seconds(square(8192, dtype=DType.COMPLEX64), None)
    assert complex_time == pytest.approx(4 * costs.seconds(large, None), rel=0.1)


def table(tmp_path, text):
    (path := tmp_path / "costs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_costs(table=path)


TABLE = """\
recipe,m,n,k,seconds
native,100,100,100,0.002
native,1000,1000,1000,1
"refine(1,1,0)",100,100,100,0.004
"refine(1,1,0)",1000,1000,1000,0.25
"""


@pytest.mark.parametrize(
    "saved",
    [
        TABLE,
        codecs.BOM_UTF8 + TABLE.upper().replace("\n", "\r\n").encode() + b",,,,\r\n",
        TABLE.replace("1,1,0", "@").replace(",", ";").replace(".", ",").replace("@", "1, 1, 0"),
        TABLE.replace('"refine(1,1,0)"', "refine").replace(",", "\t").encode("utf-16"),
        "sep=,\nTimes on the cluster\n\n" + TABLE.replace("00,", "00.0,"),
    ],
    ids=["plain", "excel", "semicolons", "utf-16", "titles and floats"],
)
def test_a_table_gives_its_own_times_and_scales_the_nearest(tmp_path, saved):
    costs, shapes = table(tmp_path, saved), Shapes([100, 1000, 2000], [100, 1000, 1000], 1000)
    assert costs.seconds(square([1000, 100]), REFINE).tolist() == [0.25, 0.004]
    assert costs.seconds(shapes, None) == pytest.approx([0.02, 1, 2])
    assert np.isinf(costs.seconds(shapes, FP16)).all()
    assert costs.label == "estimated from costs.csv"
    assert "lacks 2 shapes" in costs.notes(shapes)[0]


def test_the_most_particular_row_of_a_table_counts(tmp_path):
    sites = [Site(f"{line:012x}", (Frame("f", "/a/prog.py", line),)) for line in (7, 8, 9)]
    rows = "native,,2,\nnative,prog.py:8,10,\nfp16,,,0.5\nfp16,000000000009,0.125,\n"
    costs, shapes = table(tmp_path, "recipe,site,seconds,factor\n" + rows), square(64, site=sites)
    assert costs.seconds(shapes, None).tolist() == [2, 10, 2]
    assert costs.seconds(shapes[::-1], FP16).tolist() == [0.125, 5, 1]
    assert costs.notes(shapes) == []
    assert "none of the table's sites" in costs.notes(shapes[:1])[0]


def test_a_sites_row_serves_other_sites_only_if_no_row_fits_them(tmp_path):
    sites = [Site(f"{line:012x}", (Frame("f", "/a/prog.py", line),)) for line in (7, 8)]
    own = "recipe,site,m,n,k,seconds,factor\nnative,,,,,2,\nfp16,prog.py:7,8,8,8,5,\n"
    for general, other in (("", 5), ("fp16,,8,8,8,3,", 3), ("fp16,,,,,,0.5", 1)):
        costs = table(tmp_path, own + general)
        assert costs.seconds(square(8, site=sites), FP16).tolist() == [5, other]


def test_factors_alone_scale_the_native_time_of_the_target(tmp_path):
    costs, shapes = table(tmp_path, "recipe,factor\nrefine,0.5\n"), square([64, 4096])
    assert costs.seconds(shapes, REFINE) == pytest.approx(load_costs().seconds(shapes, None) / 2)
    assert "no native time for 2 shapes" in costs.notes(shapes)[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no times"),
        ("a,b\n1,2\n", "csv:1: a table of costs starts with"),
        (TABLE + "refine(1,1,0),8,8,8,1\n", "csv:6: 7 cells under 5 heads"),
        (TABLE + "refin,8,8,8,1\n", "csv:6: .*refin"),
        (TABLE + "native,8,,8,1\n", "csv:6: n is ''"),
        (TABLE + "native,4.000,8,8,1\n", "csv:6: m is '4.000'"),
        (TABLE + "native,8,8,8,nan\n", "csv:6: seconds is 'nan'"),
        (b"PK\x03\x04....", "not CSV: it is a zip archive or a spreadsheet"),
    ],
    ids=range(8),
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(GemmtraceError, match=cause):
        table(tmp_path, text)


def test_heads_and_types_as_other_tools_write_them(tmp_path):
    costs = table(tmp_path, "recipe,m,n,k,Batch_Count,type,seconds\nnative,8,8,8,4,float64,2\n")
    assert costs.seconds(Shapes(8, 8, 8, [4, 8], DType.FP64), None) == pytest.approx([2, 4])
    with pytest.raises(GemmtraceError, match=":1: the head 'k' is given twice"):
        table(tmp_path, "recipe,m,n,k,k,seconds\nnative,8,8,8,9,2\n")


@pytest.mark.parametrize(
    ("target", "dtype", "share"),
    [
        ("hopper", DType.FP32, 0.25),
        ("hopper", DType.FP64, 0.75),
        ("hopper", DType.COMPLEX128, 0.75),
        ("mi300x", DType.FP32, 0.25),
        ("mi300x", DType.FP64, 0.3),
    ],
)
def test_the_safe_path_recomputes_every_tile_that_the_rejected_outputs_can_spoil(
    target, dtype, share
):
    model, shapes = load_costs(target), square(16384, dtype=dtype)

    def added(*trips, recipe=REFINE):
        return model.safe_path(shapes, recipe, Trips(*trips))[0]

    assert added(1, 0.02) == added(1, 1) == pytest.approx(1 / share, rel=0.06)
    assert added(0.5, 1) == pytest.approx(added(1, 1) / 2)
    assert added(1, 0) == 0 <= added(1, 1 / 16384**2) < 0.03
    assert added(1, 1, recipe=parse_recipe("refine(guard=false)")) == 0


def test_hopper_skips_the_int8_products_of_the_tiles_that_it_recomputes():
    model, shapes = load_costs("hopper"), square(16384, dtype=DType.FP64)
    residues = parse_recipe("residues")
    plain = 1 / gain(model, shapes, residues)[0]
    half, whole = (model.safe_path(shapes, residues, Trips(1, x))[0] for x in (0.5, 1))
    assert plain + whole == pytest.approx(27.0 / 19.9, rel=0.15)  # an H200's times at n = 8192
    assert half == pytest.approx(whole / 2, rel=0.05)
