"""`tracer import`, and what reads the traces that it makes."""

import bz2
import codecs
import gzip
import json
import lzma
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ROOT
from tracer.errors import GemmtraceError
from tracer.logs.gemm import Unreadable
from tracer.logs.lines import read_lines
from tracer.logs.records import find_records
from tracer.specs.abi import DType, Fill, Op, Operation, State
from tracer.trace.reader import Trace

LOG = ROOT / "tests/tracer/logs/layers.log"
TEXT = LOG.read_text()
LINES = TEXT.splitlines(keepends=True)
SHAPES = ["64×32×16", "8×32×64", "3 of 4×5×6"]
TRACE = [line for line in LINES if line.endswith("atomics_allowed\n")]
BENCH = [line for line in LINES if line.startswith("./")]
PROFILE = [line for line in LINES if line.startswith("- {")]
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def only(line):
    (record,) = find_records(line)
    return record


@pytest.mark.parametrize("logs", [[TEXT], [TRACE], [PROFILE, BENCH, TRACE]])
def test_each_call_is_counted_once_and_pointers_give_edges(load, logs):
    trace, _ = load(*logs)
    assert [call.shape for call in trace] == SHAPES
    assert [call.alpha for call in trace] == [0.5, 1, 1.5 - 2j]
    assert [edge[:5] for edge in trace.edges.tolist()] == [(0, 1, 1, 0, 0)]
    assert trace.run.imported_from == "rocBLAS trace log"
    assert not trace.calls["process"].any() and (trace.calls["duration_ns"] == -1).all()


def test_a_profile_has_counts_but_no_order_edges_or_general_scalars(load):
    trace, _ = load(PROFILE[1].replace("call_count: 1", "call_count: 7"))
    assert trace.calls["occurrence"].tolist() == list(range(7))
    assert math.isnan(trace.call(0).alpha.real) and trace.call(0).beta == 0
    assert not len(trace.edges)


def test_a_lesser_layer_supplies_what_a_better_one_lacks(load):
    trace, _ = load(TRACE[:2], PROFILE)
    assert sorted(call.shape for call in trace) == sorted(SHAPES)
    assert trace.run.imported_from == "rocBLAS trace and profile log"


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        b"caf\xe9\n" + TEXT.encode(),
        gzip.compress(TEXT.encode()),
        [f"\x1b[31m{line[:-1]}\x1b[0m\n".replace("gemm", "\x1b[1mgemm\x1b[m") for line in LINES],
        [f"2026-01-02 10:11:12 {line}" for line in LINES],
        [line.replace(",", ";") if line in TRACE[:4] else line for line in LINES],
        TEXT.upper(),
        "".join(LINES[:3]).encode() + "".join(LINES[3:]).encode("utf-16"),
        *(TEXT.encode(name) for name in ("utf-16-le", "utf-32", "utf-32-le", "utf-32-be")),
        codecs.BOM_UTF32_BE + TEXT.encode("utf-32-be"),
        bytes(4096) + TEXT.encode() + bytes(4096),
        gzip.compress(TEXT.encode("utf-16")),
        bz2.compress(TEXT.encode()),
        lzma.compress(TEXT.encode()),
    ],
    ids=range(20),
)
def test_a_log_reads_the_same_however_it_was_saved(load, saved):
    trace, _ = load(saved)
    assert [call.shape for call in trace] == SHAPES
    assert (len(trace.edges), trace.run.lost_calls) == (1, 0)


def test_a_huge_line_is_refused_without_being_read(work):
    with work.write("run.log", LINES[0]).open("ab") as log:
        log.truncate(1 << 40)  # a crash left zeros; they take no room on disk
    said = work.refuse("tracer", "import", "run.log")
    assert "run.log:2: the line is longer than 16,000,000 characters. It ends in NULs" in said
    assert not any(work.path.glob("traces/*"))


def test_neither_a_rotations_hole_nor_a_progress_bar_is_too_long(tmp_path, monkeypatch):
    monkeypatch.setattr("tracer.logs.lines.MAX_LINE", 10)
    for hole in (0, *range(4, 35)):
        (log := tmp_path / "log").write_bytes(bytes(hole) + b"0123456789\n" + b"bar\r" * 9 + b"end")
        assert list(read_lines(log)) == [(1, "0123456789\n"), *[(2, "bar\r")] * 9, (2, "end")]


def test_compression_is_told_by_the_content_and_not_the_name(tmp_path):
    (log := tmp_path / "unpacked.gz").write_text(TEXT)
    assert [line for _, line in read_lines(log)] == LINES


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_compressed_log_is_read_from_a_pipe(work, name):
    work.run("sh", "-c", f"gzip < '{LOG}' | tracer import {name} -o t.h5")
    assert [call.shape for call in Trace(work.path / "t.h5")] == SHAPES


def test_lines_pasted_from_a_web_page():
    pasted = str.maketrans({" ": "\xa0", '"': "\u201d", "'": "\u2019"})
    for line in (BENCH[0], PROFILE[2]):
        found = only(line.replace("--", "\u2013").translate(pasted))
        assert repr(found.gemm.columns) == repr(only(line).gemm.columns)


@pytest.mark.parametrize(
    "prefix",
    [
        "[1,{}]<stderr>:",
        "[{}] ",
        " {}: ",
        "[rank{}]:",
        "[{}]<stderr>:",
        "[prterun-n1-77@1,{}]<stderr>: ",
        "Fri Dec 25 10:11:12 2026[1,{}]<stderr>:",
        "x3005c0s13b0n0.hsn {}: ",
        "(Worker pid={}) ",
        "{}: \r 5%\r 6%",
    ],
)
def test_ranks_are_processes_with_their_own_memory(load, prefix):
    trace, _ = load(prefix.format(rank) + line for line in LINES for rank in (10, 9))
    assert trace.calls["process"].tolist() == [1, 0] * 3
    assert trace.edges[["source", "target"]].tolist() == [(0, 2), (1, 3)]


def test_a_progress_bar_is_no_rank(load):
    trace, _ = load(f"Epoch {number}: {line}" for number, line in enumerate(TRACE))
    assert trace.calls["process"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("start", ["./", "/opt/rocm/bin/", " 0: ./", "[1,0]<stderr>:./"])
def test_counts_from_uniq_are_read(load, start):
    trace, _ = load(f"     12 {start}{BENCH[0][2:]}")
    assert (len(trace), trace.run.imported_from) == (12, "rocBLAS counted bench log")


def test_uniq_multiplies_a_profiles_counts(load):
    assert len(load(f"      8 {PROFILE[0].replace('count: 1', 'count: 3')}")[0]) == 24


@pytest.mark.parametrize("line", [f"12 {TRACE[1]}", f"    12\t{BENCH[0]}"])
def test_a_number_that_may_be_a_count_is_named(load, line):
    trace, messages = load(["\n", line])
    assert len(trace) == 1 and "0.log:2: the number before a record was not taken" in messages


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rocblas_dgemm,111,112,2,3,4,1,0x10,2,0x20,3,0,0x30,2", {"trans_b": Op.T}),
        ("rocblas_zgemm_64,N,N,2,3,4,(1: 2),0x10,2,0x20,4,(0: 0),0x30,2", {"alpha": 1 + 2j}),
        ("rocblas_sgemm,N,N,2,3,4,1,0x10,1,0x20,4,0,0x30,2", {"state": State.INVALID}),
        ("rocblas_sgemmt,L,N,T,3,4,1,0x10,3,0x20,3,0,0x30,3", {"fill": Fill.LOWER, "m": 3}),
        ("rocblas_strmm,R,L,T,U,2,3,1,0x10,3,0x20,4", {"k": 3, "d_ld": 4, "unit_diagonal": 1}),
        ("rocblas_strmm,L,L,T,N,2,3,1,0x10,3,0x20,4,0x30,5", {"k": 2, "d_ld": 5, "c_used": False}),
        (
            "rocblas_batched_dtrsm,L,U,N,N,2,3,1,0x10,2,0x20,2,7,atomics_allowed",
            {"operation": Operation.TRSM, "batch": 7, "a_fill": Fill.UPPER, "fill": Fill.FULL},
        ),
        ("rocblas_cherk,U,T,3,4,1,0x10,4,0,0x30,3", {"state": State.INVALID}),
        ("rocblas-bench -f trmm -m 200 -n 3 --ldb 300 -i 1", {"d_ld": 300, "a_ld": 200}),
        (
            "rocblas_gemm_strided_batched_ex,N,N,2,3,4,1,0x10,i8_r,2,8,0x20,i8_r,4,12,0,0x30,"
            "i_r32,2,6,0x40,i_r32,5,15,9,i_r32,0,0,invalid,atomics_not_allowed",
            {"d_type": DType.INT32, "d_ld": 5, "d_stride": 15, "batch": 9},
        ),
        (
            "./rocblas-bench -f gemm_strided_batched -r s --transposeA N --transposeB N -m 2 -n 3 "
            "-k 4 --alpha -1 --lda 2 --bsa 8 --ldb 4 --bsb 12 --beta 0 --ldc 2 --bsc 6 --batch 5",
            {"alpha": -1, "b_stride": 12, "batch": 5, "a_type": DType.FP32},
        ),
        (
            "ROCBLAS_API_BENCH -f gemmt -r f32_r --uplo U --transposeA N --transposeB T -n 3 -k 4 "
            "--alpha 1 --lda 3 --ldb 3 --beta 0 --ldc 3",
            {"fill": Fill.UPPER, "m": 3, "k": 4},
        ),
        (
            "- { rocblas_function: \"rocblas_sgemmt\", uplo: 'L', --transposeA: 'N', "
            "--transposeB: 'T', N: 3, K: 4, lda: 3, ldb: 3, ldc: 3, call_count: 1 }",
            {"fill": Fill.LOWER, "trans_b": Op.T},
        ),
        (
            "./rocblas-bench -f gemm_batched_ex --transposeA N --transposeB N -m 2 -n 3 -k 4 "
            "--alpha 1 --a_type f8_r --lda 2 --b_type f8_r --ldb 4 --beta 0 --c_type f32_r --ldc 2 "
            "--d_type f32_r --ldd 2 --batch_count 5 --composite_compute_type f32 --flags 0",
            {"state": State.OPAQUE, "batch": 5},
        ),
    ],
)
def test_spellings(line, expected):
    columns = only(line).gemm.columns
    assert {name: columns[name] for name in expected} == expected


def test_arrays_of_pointers_are_not_taken_for_matrices():
    assert only("rocblas_sgemm_batched,N,N,2,3,4,1,0x10,2,0x20,4,0,0x30,2,7").addresses == (0,) * 4


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (TRACE[1][:40] + "\n", "has 13 arguments"),
        (TRACE[1].replace("4,atomics_allowed", ""), "lacks the atomics field"),
        (TRACE[1].replace(",32,16", ",3x2,16"), "its n is '3x2'"),
        (TRACE[1].replace(",32,16", f",{10**17},16").replace("N,T", "N,N"), "larger than any"),
        (BENCH[0].partition("--lda")[0] + "\n", "it ends before its lda"),
        (BENCH[0].replace("-k 16", "-k 1 6"), "'6' is not an option"),
        (PROFILE[0][:-4] + "\n", "no closing brace"),
        ("rocblas_sgemm_grouped_batched,0x10\n", "not a form"),
        ("- M: 8\r  rocblas_function: rocblas_sgemm\n", "not in braces on one line"),
    ],
    ids=range(9),
)
def test_a_damaged_line_is_named_and_left_out(load, line, why):
    trace, messages = load([TRACE[1], line])
    assert (len(trace), trace.run.lost_calls) == (1, 1)
    assert "0.log:2: left out: " in messages and why in messages


def test_a_last_line_that_may_be_cut_is_named(load):
    assert "0.log:1: no line end" in load(BENCH[0].rstrip())[1]


@pytest.mark.parametrize(
    ("log", "why"),
    [
        ("hello\n", "no rocBLAS GEMM found"),
        (PROFILE[0].replace("count: 1", f"count: {10**12}"), "0.log:1: .* at most 5,000,000"),
        (gzip.compress(TEXT.encode())[:200], "cannot read"),
        (b"\x89HDF\r\n", "a trace already"),
        (b"BZh91AY", "cannot read"),
        (lzma.compress(TEXT.encode())[:40] + bytes(99), "cannot read"),
        (b"PK\x03\x04", "a zip archive"),
        ("\r\n".encode("utf-16"), "0.log: it is empty"),
        (PROFILE[0][:-4], "^no GEMM line could be read\n.*0.log:1: "),
    ],
    ids=range(9),
)
def test_refusals(load, tmp_path, log, why):
    with pytest.raises(GemmtraceError, match=why):
        load(log)
    assert not (tmp_path / "t.h5").exists()


@quick
@given(
    st.tuples(*[st.sampled_from("NTC")] * 2, *[st.integers(-1, 10**5)] * 6),
    st.floats(-1e9, 1e9),
    st.text("abc %|[]:", max_size=9),
)
def test_the_layers_agree_on_any_call(arguments, alpha, noise):
    a, b, m, n, k, lda, ldb, ldc = arguments
    lines = (
        f"rocblas_dgemm,{a},{b},{m},{n},{k},{alpha:g},0x1,{lda},0x2,{ldb},1,0x3,{ldc}",
        f"./rocblas-bench -f gemm -r f64_r --transposeA {a} --transposeB {b} -m {m} -n {n} -k {k} "
        f"--alpha {alpha:g} --lda {lda} --ldb {ldb} --beta 1 --ldc {ldc} ",
        f"- {{ rocblas_function: \"rocblas_dgemm\", transA: '{a}', transB: '{b}', M: {m}, N: {n}, "
        f"K: {k}, alpha: 2.0, lda: {lda}, ldb: {ldb}, beta: 1.0, ldc: {ldc}, call_count: 1 }}",
    )
    rows = [only(noise + line).gemm.columns for line in lines]
    for row in rows:
        assert [row[x] for x in ("m", "n", "k", "a_ld", "b_ld", "d_ld")] == [m, n, k, lda, ldb, ldc]
        assert (row["trans_a"].name, row["trans_b"].name) == (a, b)
    assert rows[0] == rows[1] and rows[0]["alpha"] == pytest.approx(alpha, rel=1e-5)


GEMM_LINES = st.sampled_from([line for line in LINES[1:] if "gemm" in line])


@quick
@given(GEMM_LINES, st.integers(0, 330))
def test_a_cut_line_is_never_trusted_with_other_arguments(line, length):
    for found in find_records(line[:length]):
        if not isinstance(found, Unreadable) and found.closed:
            assert repr(found.gemm.columns) == repr(only(line).gemm.columns)


@quick
@given(
    GEMM_LINES,
    st.integers(0, 330),
    st.integers(0, 9),
    st.text("09-.,;:()#{} x\0é", max_size=5) | GEMM_LINES,
)
def test_no_damage_crashes_the_parser(line, at, removed, inserted):
    list(find_records(line[:at] + inserted + line[at + removed :]))


def test_readers_show_no_figure_that_a_log_lacks(work):
    assert "3 GEMM calls, 1 address edge" in work.run("tracer", "import", LOG).stdout
    text = work.run("tracer", "show", "--json", "s.json").stdout
    assert "no values, times" in text and "%" not in text and "µs" not in text
    shown = json.loads((work.path / "s.json").read_text())
    assert shown["gemm_share"] is shown["sites"][0]["duration_ns"] is None
    assert "addresses alone" in work.run("tracer", "graph").stdout
    assert "0.0%" not in (work.path / "graph.html").read_text()
    assert "was imported from a rocBLAS trace log" in work.refuse("replay", "--pass", "refine.yaml")


def test_ascii_that_was_appended_to_utf_16_is_not_lost_in_silence(load):
    with pytest.raises(GemmtraceError, match=r"0\.log:2: the file starts as UTF-16"):
        load(TRACE[0].encode("utf-16") + TRACE[1].encode())
    assert len(load(("计算矩阵乘法" * 9 + "\n" + TRACE[1]).encode("utf-16"))[0]) == 1


def test_a_line_that_ends_within_its_last_word_is_called_cut(load):
    assert "cut short, at 'atomics_'" in load([TRACE[1], TRACE[1][:-8]])[1]
