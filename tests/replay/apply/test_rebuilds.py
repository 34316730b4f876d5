"""A saved plan after its compiled program is rebuilt."""

import platform
import re

import pytest

from passes.pipeline import load_plan
from tests.replay.apply.test_edits import saved
from tests.support import ROOT, require, system_blas, tool

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")

# Each product prints 1.0001 natively, and 1 in fp16.
SOURCE = """
    #include <assert.h>
    #include <stdio.h>
    void cblas_sgemm(int, int, int, int, int, int, float, float *, int, float *, int, float,
                     float *, int);
    #define GEMM(a, y) cblas_sgemm(101, 111, 111, 1, 1, 1, 1, a, 1, one, 1, 0, y, 1)
    #define APART __attribute__((noinline, noclone))
    /* more */
    float one[] = {1}, a[] = {1.0001f}, b[] = {1.0001f}, y[5];
    APART float other(float x) { static int calls; return x * 3.5f + calls++; }
    APART static void solve(int n) {
        assert(n < 9);
        GEMM(a, y); GEMM(b, y + 1);
        switch (n) { case 2: puts("b"); case 3: other(1); case 4: puts("d"); case 5: other(2);
                     case 6: putchar(1); case 7: other(.25f); }
        printf("%.0s", "solved");
    }
    APART static void square(const char *name, float scale) {
        GEMM(a, y + 2 + (*name == 'q' || scale > 1));
        y[4] += other(y[0]) * 0;
    }
    APART static void outer(void) { square("p", .1); square("q", .1); y[4] += 1; }
    int main(int count, char **words) {
        solve(count);
        outer();
        printf("%g %g %g %g", y[0], y[1], y[2], y[3]);
    }
"""
NATIVE, HALF = "1.0001", "1"
WHOLE = [NATIVE, HALF, NATIVE, HALF]
MORE = """
    double room[999] = {1};
    int extra(int x) { static int calls; puts("extra"); return x * 7.25f + room[x] + calls++; }
"""
EDITS = [
    ({"/* more */": MORE, "3.5f": "4.5f * x", "outer();": "outer(); fflush(stdout);"}, WHOLE),
    ({"GEMM(a, y); GEMM(b, y + 1);": "GEMM(b, y + 1); GEMM(a, y);"}, [NATIVE] * 3 + [HALF]),
    ({"GEMM(b, y + 1);": "GEMM(a, y + 1);"}, [NATIVE] * 3 + [HALF]),
    ({'"p", .1); square("q"': '"q", .1); square("p"'}, [NATIVE, HALF, NATIVE, NATIVE]),
    ({'square("q", .1)': 'square("q", .2)'}, [NATIVE, HALF, NATIVE, NATIVE]),
    ({"outer();": "outer(); outer();"}, [NATIVE, HALF, NATIVE, NATIVE]),
]


@pytest.mark.parametrize("flags", ["-O0", "-O2 -g0 -fno-plt", "-O2 -fno-pie -no-pie"])
def test_a_rebuild_keeps_the_calls_of_unchanged_functions(work, flags):
    blas = system_blas("libblas.so.3")

    def build(edits):
        source = SOURCE
        for old, new in edits.items():
            assert source.count(old) == 1
            source = source.replace(old, new)
        return work.compile(source, *flags.split(), blas, f"-Wl,-rpath,{blas.parent}")

    trace = work.trace(build({}), capture="meta")
    plan = load_plan(saved(work, trace, "demote", "keep-native: {where: {call: [0, 2]}}"))
    for edits, expected in EDITS:
        assert work.under(plan, build(edits)).split() == expected, edits


def test_instructions_end_where_objdump_says(work):
    folder = ROOT / "tracer/native/fingerprints"
    decoder = work.compile(
        """
        #include <stdio.h>
        #include "x86.h"
        int main(void) {
            for (char line[99]; fgets(line, sizeof line, stdin);) {
                uint8_t code[15] = {0};
                for (int i = 0; i < 15 && sscanf(line + 3 * i, "%hhx", code + i) == 1;) i++;
                gt_instruction found;
                bool ok = gt_x86_decode(code, sizeof code, &found);
                printf("%d %d %d\\n", ok ? found.size : 0, found.is_rip_relative, found.is_call);
            }
        }""",
        f"-I{folder}",
        folder / "x86.c",
    )
    # libm has x87, SSE, AVX and FMA code, and libmvec AVX-512.
    libraries = [*system_blas("libblas.so.3").parents[1].glob("libm[.v]*so.[16]")]
    require(libraries, "glibc's libm")
    listing = work.run(tool("objdump"), "-d", "--insn-width=15", *libraries).stdout
    rows = dict(re.findall(r":\t([0-9a-f ]+?) *\t(.*)", listing))
    # objdump joins fwait to the next instruction, and we do not know AMD's withdrawn XOP.
    rows = {code: text for code, text in rows.items() if not re.match("9b |8f [ce][89a]", code)}
    with work.write("codes", "".join(f"{code:<48}\n" for code in rows)).open() as codes:
        lines = work.run(decoder, stdin=codes).stdout.splitlines()
    assert len(rows) > 10_000
    for (code, text), line in zip(rows.items(), lines, strict=True):
        is_call = bool(re.match(r"(\w+ +)*call ", text))
        assert line == f"{len(code.split())} {'(%rip)' in text:d} {is_call:d}", (code, text)


# As gfortran lays out literals: with no symbol, size or NUL, and passed by address.
LITERALS = r"""
    #include <stdio.h>
    void sgemm_();
    asm(".section .rodata; .balign 8; .Lone: .float 1; .Lother: .float 3;"
        ".Lform: .ascii \"N\"; .Ltext: .ascii \"mine\"; .Lnext: .asciz \"theirs\"; .text");
    #define AT(label) ({ void *at; asm("lea " #label "(%%rip), %0" : "=r"(at)); at; })
    void other(void) { puts(AT(.Lnext)), puts(AT(.Lother)); }
    int main(void) {
        int n = 1;
        float a = 1.0001f, one = 1, y = 0;
        sgemm_(AT(.Lform), "N", &n, &n, &n, AT(.Lone), &a, &n, &one, &n, &one, &y, &n, AT(.Ltext));
        printf("%g", y);
    }
"""


def test_a_literal_counts_and_another_functions_next_to_it_does_not(work):
    blas = system_blas("libblas.so.3")

    def build(source):
        return work.compile(source, blas, f"-Wl,-rpath,{blas.parent}")

    plan = load_plan(saved(work, work.trace(build(LITERALS), capture="meta"), "demote"))
    elsewhere = LITERALS.replace("float 3", "float 5").replace("theirs", "other text")
    assert work.under(plan, build(elsewhere)) == HALF
    assert work.under(plan, build(LITERALS.replace("float 1", "float 2"))) == "2.0002"
    assert work.under(plan, build(LITERALS.replace("mine", "mind"))) == NATIVE
