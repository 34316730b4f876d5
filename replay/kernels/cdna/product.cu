// The fused product for CDNA (gfx908 to gfx950): all slice pairs, the guard and the epilogue.
//
// A block of four wavefronts makes 128×128 outputs, 64×64 each, one panel of k at a time. It takes
// half of a compute unit's LDS and registers, so a second block multiplies while this one waits at
// a barrier or writes its outputs. Panels travel from memory through registers, two steps ahead.
//
// `sum_as_cdna` in native/emulation/unit.c follows the order of these sums, and changes with it.
#include "../common/output.cuh"
#include "../common/triangle.h"
#include "arguments.h"

typedef float Quad __attribute__((vector_size(16)));  // a lane's share of an MFMA's result
typedef float LooseQuad __attribute__((vector_size(16), aligned(4)));
typedef unsigned Word __attribute__((vector_size(16)));  // the widest access: eight halves

constexpr int WAVE = 64;
constexpr int EDGE = 16;                        // of an MFMA's result
constexpr int PARTS = GT_CDNA_TILE / 2 / EDGE;  // MFMAs along a wavefront's outputs
constexpr int LINE_WORDS = GT_PANEL / 8;        // of one line in a panel
constexpr int SLICE_WORDS = GT_CDNA_TILE * LINE_WORDS;
constexpr int COPIES = SLICE_WORDS / GT_THREADS;  // words that a thread copies of each slice
constexpr int BAND = 8;  // tiles are taken in bands of this many rows, for the L2 cache

// Blocks are dealt to the dies in turn, and each die has an L2 cache of its own. So each die gets
// one run of the tiles. Whoever compiles this declares DIES, for the GPU at hand.
GT_INLINE Place cdna_tile(const gt_problem &p) {
    unsigned die = blockIdx.x % DIES, longer = gridDim.x % DIES;
    unsigned tile = die * (gridDim.x / DIES) + (die < longer ? die : longer) + blockIdx.x / DIES;
    unsigned rows = gt_tiles(p.a.lines, GT_CDNA_TILE), columns = gt_tiles(p.b.lines, GT_CDNA_TILE);
    if (p.side) {
        unsigned each = gt_triangle_tasks(rows, 1);
        gt_task_place place = gt_place_in_triangle(tile % each, rows, 1, BAND, p.side);
        return {place.row, place.column, tile / each};
    }
    unsigned within = tile % (rows * columns), top = within / (BAND * columns) * BAND;
    unsigned height = rows - top < BAND ? rows - top : BAND;
    within -= top * columns;
    return {top + within % height, within / height, tile / (rows * columns)};
}

// The compiler's own schedule waits for each result at once. Nothing is moved past this point.
GT_INLINE void keep_order() { __builtin_amdgcn_sched_barrier(0); }

// The first of the words that this thread copies of each slice. The others are WAVE apart.
GT_INLINE unsigned first_copied() {
    return threadIdx.x / WAVE * WAVE * COPIES + threadIdx.x % WAVE;
}

// LDS serves eight lanes at once if their words differ modulo 8. A write takes eight consecutive
// lanes, and a read lanes such as 0-3 and 20-23. On gfx950 a read takes sixteen, such as 0-3, 12-15
// and 20-27, modulo 16. This order suits them all.
GT_INLINE int lds_word(int line, int word) { return line * LINE_WORDS + (word ^ line / 2 % 4); }

// One factor's lines of the tile, on their way from memory to LDS and from there to the MFMAs.
template <int SLICES>
struct Panels {
    const Word *next;
    long long slice_step, panel_step;
    Word *lds;
    Word fetched[SLICES][COPIES];
    Word held[SLICES][PARTS];

    GT_INLINE Panels(const gt_factor &factor, const unsigned short *slices, long long member,
                     long long tile, int steps, Word *lds)
        : lds(lds) {
        panel_step = gt_tiles(factor.lines, GT_CDNA_TILE) * SLICE_WORDS;
        slice_step = factor.members * steps * panel_step;
        next = (const Word *)slices + (factor.members > 1 ? member : 0) * steps * panel_step +
               tile * SLICE_WORDS;
    }

    // Past the last panel it fetches that one again, which keeps branches out of the loop.
    GT_INLINE void fetch(bool more) {
#pragma unroll
        for (int i = 0; i < SLICES * COPIES; i++) {
            const Word *from = next + i / COPIES * slice_step + first_copied();
            fetched[i / COPIES][i % COPIES] = from[i % COPIES * WAVE];
            keep_order();
        }
        next += more ? panel_step : 0;
    }

    GT_INLINE void stage() {
        Word *to = lds + lds_word(first_copied() / LINE_WORDS, first_copied() % LINE_WORDS);
#pragma unroll
        for (int i = 0; i < SLICES * COPIES; i++)
            to[i / COPIES * SLICE_WORDS + i % COPIES * WAVE] = fetched[i / COPIES][i % COPIES];
    }

    // `half` of the tile's lines are this wavefront's.
    GT_INLINE void take(int slice, int half) {
        int lane = threadIdx.x % WAVE;
        const Word *from = lds + lds_word(half * PARTS * EDGE + lane % EDGE, lane / EDGE);
#pragma unroll
        for (int part = 0; part < PARTS; part++)
            held[slice][part] = from[slice * SLICE_WORDS + part * EDGE * LINE_WORDS];
        keep_order();
    }
};

#ifdef __gfx950__
constexpr int MFMAS_IN_WORD = 1;

GT_INLINE Quad mfma(Word a, Word b, int, Quad sum) {
    typedef _Float16 Halves __attribute__((vector_size(16)));
    return __builtin_amdgcn_mfma_f32_16x16x32_f16(__builtin_bit_cast(Halves, a),
                                                  __builtin_bit_cast(Halves, b), sum, 0, 0, 0);
}
#else
constexpr int MFMAS_IN_WORD = 2;

// Each takes one half of a word. That reorders k, but in A and B alike.
GT_INLINE Quad mfma(Word a, Word b, int half, Quad sum) {
    typedef _Float16 Halves __attribute__((vector_size(8)));
    struct Pair {
        Halves halves[2];
    };
    return __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(Pair, a).halves[half],
                                                 __builtin_bit_cast(Pair, b).halves[half], sum, 0,
                                                 0, 0);
}
#endif

typedef Quad Column[PARTS];
typedef Column Sums[PARTS];
constexpr int COLUMN_MFMAS = MFMAS_IN_WORD * PARTS;  // for one pair of slices in one panel

// Adds a panel's product to a column of parts. An MFMA never waits for the one just before it.
// `meanwhile` is called after each, with its number, for work that can run beside it.
template <typename Work>
GT_INLINE void multiply_column(Column &sums, const Word (&a)[PARTS], Word b, Work meanwhile) {
#pragma unroll
    for (int i = 0; i < COLUMN_MFMAS; i++) {
        sums[i % PARTS] = mfma(a[i % PARTS], b, i / PARTS, sums[i % PARTS]);
        keep_order();
        meanwhile(i);
        keep_order();
    }
}

// Adds COUNT entries, from `first` on. The empty statement keeps additions from being packed in
// pairs, which cannot run beside an MFMA.
template <int COUNT>
GT_INLINE void add_entries(Quad &sum, Quad term, int first) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        float x = sum[first + i] + term[first + i];
        asm volatile("" : "+v"(x));
        sum[first + i] = x;
    }
}

// The leading product starts afresh in each panel and joins `sums` by an ordinary addition, so
// the result hardly depends on how the matrix unit rounds. The small products stay in the unit.
template <int A_SLICES, int B_SLICES>
GT_INLINE void multiply_panel(Column &sums, Column &small, const Panels<A_SLICES> &a,
                              const Panels<B_SLICES> &b, int column) {
    constexpr int SMALL_MFMAS = (A_SLICES + B_SLICES - 2) * COLUMN_MFMAS;
    Column leading;  // with `= {}`, clang 22 makes it one long vector, and copies that about
#pragma unroll
    for (Quad &part : leading) part = Quad{};
    multiply_column(leading, a.held[0], b.held[0][column], [](int) {});
    if constexpr (SMALL_MFMAS == 0) {
#pragma unroll
        for (int part = 0; part < PARTS; part++) add_entries<4>(sums[part], leading[part], 0);
    } else {
        // Two additions fit beside an MFMA, so they are spread over the last eight if there are.
        constexpr int BUSY = SMALL_MFMAS < 2 * PARTS ? SMALL_MFMAS : 2 * PARTS;
        constexpr int EACH = 4 * PARTS / BUSY;
        auto join = [&](int left) {
            int e = (BUSY - left) * EACH;
            if (e >= 0) add_entries<EACH>(sums[e / 4], leading[e / 4], e % 4);
        };
        if constexpr (B_SLICES > 1)
            multiply_column(small, a.held[0], b.held[1][column],
                            [&](int i) { join(SMALL_MFMAS - i); });
        if constexpr (A_SLICES > 1)
            multiply_column(small, a.held[1], b.held[0][column],
                            [&](int i) { join(COLUMN_MFMAS - i); });
    }
}

// The error of one running sum grows with k, so `sums` start afresh in each chunk. No registers are
// left for the total of the earlier chunks, and each thread keeps its own in memory. After the last
// chunk the total is in `sums`.
GT_INLINE void join_chunk(const gt_cdna_arguments &args, Sums &sums, bool is_first, bool is_last) {
    if (is_first && is_last) return;
    unsigned thread = threadIdx.x;
    asm volatile("" : "+v"(thread));  // or the addresses would be made once, and hold registers
    Quad *totals =
        (Quad *)args.totals + (long long)blockIdx.x * PARTS * PARTS * GT_THREADS + thread;
    if (!is_first) {
#pragma unroll
        for (int i = 0; i < PARTS * PARTS; i++)
            sums[i / PARTS][i % PARTS] += totals[i * GT_THREADS];
    }
    if (is_last) return;
#pragma unroll
    for (int i = 0; i < PARTS * PARTS; i++) {
        totals[i * GT_THREADS] = sums[i / PARTS][i % PARTS];
        sums[i / PARTS][i % PARTS] = Quad{};
    }
}

template <int A_SLICES, int B_SLICES>
GT_INLINE void accumulate(const gt_cdna_arguments &args, Place place, Word *lds, Sums &sums) {
    const gt_problem &p = args.product.problem;
    int steps = gt_tiles(p.k, GT_PANEL), wave = threadIdx.x / WAVE;
    Panels<A_SLICES> a(p.a, args.a_slices, place.z, place.x, steps, lds);
    Panels<B_SLICES> b(p.b, args.b_slices, place.z, place.y, steps, lds + A_SLICES * SLICE_WORDS);
    Sums small = {};
    a.fetch(steps > 1), b.fetch(steps > 1);
    a.stage(), a.fetch(steps > 2);
    b.stage(), b.fetch(steps > 2);
    for (int first = 0; first < steps; first += args.chunk_panels) {
        int end = steps - first > args.chunk_panels ? first + args.chunk_panels : steps;
        int step = first;
        do {
            __syncthreads();
            a.take(0, wave % 2), b.take(0, wave / 2);
            if constexpr (B_SLICES > 1) b.take(1, wave / 2);
            if constexpr (A_SLICES > 1) a.take(1, wave % 2);
            multiply_panel(sums[0], small[0], a, b, 0);
            __syncthreads();  // the panel is all in registers, so the next may take its place
            multiply_panel(sums[1], small[1], a, b, 1);
            a.stage(), a.fetch(step + 3 < steps);
            multiply_panel(sums[2], small[2], a, b, 2);
            b.stage(), b.fetch(step + 3 < steps);
            multiply_panel(sums[3], small[3], a, b, 3);
        } while (++step < end);
        join_chunk(args, sums, first == 0, end == steps);
    }
    float weight = 1 / gt_lift(args.product.numerics);
#pragma unroll
    for (int i = 0; i < PARTS * PARTS; i++)
        sums[i / PARTS][i % PARTS] += weight * small[i / PARTS][i % PARTS];
}

// What a lane holds of one column: four rows from `top` on, and again after every EDGE rows.
typedef float Strip __attribute__((vector_size(16 * PARTS)));
GT_INLINE int strip_row(int e) { return e / 4 * EDGE + e % 4; }

// store_product for a whole strip, in wide accesses. All of C is read before D, which may be C.
GT_INLINE void store_strip(const gt_problem &p, long long member, int top, int j, Strip products) {
    Quad results[PARTS];
#pragma unroll
    for (int e = 0; e < 4 * PARTS; e++) results[e / 4][e % 4] = p.alpha * products[e];
    auto add = [&](float weight, const float *from) __attribute__((always_inline)) {
#pragma unroll
        for (int i = 0; i < PARTS; i++)
            results[i] += weight * *(const LooseQuad *)(from + top + i * EDGE);
    };
    if (p.beta != 0) add(p.beta, gt_member(p.c, p.indirect, p.c_stride, member) + j * p.c_ld);
    if (p.bias) add(1, p.bias + member * p.bias_stride);
    if (p.activation == GT_ACTIVATION_RELU) {
#pragma unroll
        for (int e = 0; e < 4 * PARTS; e++) results[e / 4][e % 4] = relu(results[e / 4][e % 4]);
    } else if (p.activation == GT_ACTIVATION_GELU) {
#pragma unroll
        for (int e = 0; e < 4 * PARTS; e++) results[e / 4][e % 4] = gelu(results[e / 4][e % 4]);
    }
    float *d = gt_member(p.d, p.indirect, p.d_stride, member) + j * p.d_ld + top;
#pragma unroll
    for (int i = 0; i < PARTS; i++) *(LooseQuad *)(d + i * EDGE) = results[i];
}

GT_INLINE void write_strip(const gt_product_arguments &args, long long member, int top, int j,
                           const Column &sums, const gt_scale *rows, gt_scale column) {
    const gt_problem &p = args.problem;
    Strip products;
    unsigned held = 0;
#pragma unroll
    for (int e = 0; e < 4 * PARTS; e++) {
        gt_scale row = rows[strip_row(e)];
        held |= unsigned(is_held_back(args.numerics, sums[e / 4][e % 4], row, column)) << e;
        products[e] = gt_unscale(sums[e / 4][e % 4], row, column);
    }
    auto is_written = [&](int i) { return i < p.a.lines && gt_is_written(p.side, i, j); };
    if (!held && is_written(top) && is_written(top + strip_row(4 * PARTS - 1)))
        return store_strip(p, member, top, j, products);
#pragma unroll 1
    for (int e = 0; e < 4 * PARTS; e++) {
        int i = top + strip_row(e);
        if (!is_written(i)) continue;
        if (held >> e & 1) {
            hold_back(args, member, i, j);
        } else {
            store_product(p, member, i, j, float(products[e]));
        }
    }
}

// `scales` has those of the tile's rows, and then of its columns.
GT_INLINE void write_tile(const gt_product_arguments &args, Place place, Sums &sums,
                          const gt_scale *scales) {
    int wave = threadIdx.x / WAVE, lane = threadIdx.x % WAVE;
    int row = wave % 2 * PARTS * EDGE + lane / EDGE * 4;
#pragma unroll 1
    for (int part = 0; part < PARTS; part++) {
        int column = (wave / 2 * PARTS + part) * EDGE + lane % EDGE;
        int j = place.y * GT_CDNA_TILE + column;
        if (j < args.problem.b.lines) {
            write_strip(args, place.z, place.x * GT_CDNA_TILE + row, j, sums[0], scales + row,
                        scales[GT_CDNA_TILE + column]);
        }
        // Registers cannot be indexed by `part`, and unrolling would crowd the instruction cache.
#pragma unroll
        for (int i = 0; i < (PARTS - 1) * PARTS; i++)
            sums[i / PARTS][i % PARTS] = sums[i / PARTS + 1][i % PARTS];
    }
}

// Each thread fetches one. Past an edge the last line's scale stands in.
GT_INLINE gt_scale tile_scale(const gt_product_arguments &args, Place place) {
    auto scale = [&](const gt_factor &factor, const gt_line *lines, long long tile) {
        long long line = tile * GT_CDNA_TILE + threadIdx.x % GT_CDNA_TILE;
        return scale_at(args.numerics, factor, lines, place.z,
                        line < factor.lines ? line : factor.lines - 1);
    };
    return threadIdx.x < GT_CDNA_TILE ? scale(args.problem.a, args.a_lines, place.x)
                                      : scale(args.problem.b, args.b_lines, place.y);
}

template <int A_SLICES, int B_SLICES>
GT_INLINE void cdna(const gt_cdna_arguments &args) {
    __shared__ Word lds[(A_SLICES + B_SLICES) * SLICE_WORDS];
    Place place = cdna_tile(args.product.problem);
    Sums sums = {};
    accumulate<A_SLICES, B_SLICES>(args, place, lds, sums);
    gt_scale *scales = (gt_scale *)lds, scale = tile_scale(args.product, place);
    __syncthreads();
    scales[threadIdx.x] = scale;
    __syncthreads();
    write_tile(args.product, place, sums, scales);
}

// MI100 splits its registers into two files, and half of each is too little.
#ifdef __gfx908__
#define CDNA_KERNEL extern "C" __global__ void __launch_bounds__(256, 1)
#else
#define CDNA_KERNEL extern "C" __global__ void __launch_bounds__(256, 2)
#endif

// The digits are the number of slices of A and of B.
CDNA_KERNEL gt_cdna_11(gt_cdna_arguments args) { cdna<1, 1>(args); }
CDNA_KERNEL gt_cdna_12(gt_cdna_arguments args) { cdna<1, 2>(args); }
CDNA_KERNEL gt_cdna_21(gt_cdna_arguments args) { cdna<2, 1>(args); }
CDNA_KERNEL gt_cdna_22(gt_cdna_arguments args) { cdna<2, 2>(args); }
