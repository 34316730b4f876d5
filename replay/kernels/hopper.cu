// The fused product for Hopper (sm_90a): all slice pairs, the guard and the epilogue in one kernel.
//
// The grid is persistent. In each block one thread feeds a ring of shared-memory stages with bulk
// copies, and two warpgroups multiply 64×128 outputs each. The split kernel has laid the slices out
// as the matrix unit reads them, so a stage is two plain copies and needs no tensor map.

constexpr int WARPGROUP = 128;
constexpr int SLICE_BYTES = GT_FUSED_TILE * GT_TILE * 2;
constexpr int BAND = 16;  // tiles are taken in bands of this many rows, for the L2 cache

typedef float Fragment[64];

GT_INLINE unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

GT_INLINE void barrier_init(unsigned barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

GT_INLINE void barrier_arrive(unsigned barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

GT_INLINE void barrier_expect(unsigned barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

GT_INLINE void barrier_wait(unsigned barrier, int phase) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(barrier),
        "r"(phase)
        : "memory");
}

GT_INLINE void bulk_copy(unsigned to, const void *from, int bytes, unsigned barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(barrier)
        : "memory");
}

// Rows of 128 bytes, swizzled, in groups of eight that are 1024 bytes apart.
GT_INLINE unsigned long long descriptor(unsigned address) {
    return (address & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

#define EIGHT(d, i)                                                                             \
    "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), \
        "+f"(d[i + 6]), "+f"(d[i + 7])
#define REGISTERS(d)                                                                  \
    EIGHT(d, 0), EIGHT(d, 8), EIGHT(d, 16), EIGHT(d, 24), EIGHT(d, 32), EIGHT(d, 40), \
        EIGHT(d, 48), EIGHT(d, 56)

// Starts d = a·b, or d += a·b, over one tile of k.
GT_INLINE void multiply(Fragment &d, unsigned a, unsigned b, bool add) {
#pragma unroll
    for (int k = 0; k < GT_TILE; k += 16) {
        asm volatile(
            "{ .reg .pred add; setp.ne.b32 add, %66, 0;\n"
            "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
            "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, "
            "%18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, "
            "%34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, "
            "%50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
            "}, %64, %65, add, 1, 1, 0, 0; }"
            : REGISTERS(d)
            : "l"(descriptor(a + 2 * k)), "l"(descriptor(b + 2 * k)), "r"(int(add || k)));
    }
}

GT_INLINE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most PENDING groups are running. `d` is named so that it is not read earlier.
template <int PENDING>
GT_INLINE void await(Fragment &d) {
    asm volatile("wgmma.wait_group.sync.aligned %64;" : REGISTERS(d) : "n"(PENDING) : "memory");
}

GT_INLINE Place fused_tile(unsigned tile, unsigned rows, unsigned columns) {
    unsigned within = tile % (rows * columns), top = within / (BAND * columns) * BAND;
    unsigned height = rows - top < BAND ? rows - top : BAND;
    within -= top * columns;
    return {top + within % height, within / height, tile / (rows * columns)};
}

// A position in the ring of stages. Each stage has a `full` and an `empty` barrier.
template <int A_SLICES, int B_SLICES>
struct Ring {
    static constexpr int A_BYTES = A_SLICES * SLICE_BYTES, B_BYTES = B_SLICES * SLICE_BYTES;
    static constexpr int STAGES = (GT_FUSED_SHARED_BYTES - 1024) / (A_BYTES + B_BYTES);
    unsigned memory, barriers;
    int stage = 0, phase = 0;

    GT_INLINE unsigned a() const { return memory + stage * (A_BYTES + B_BYTES); }
    GT_INLINE unsigned b() const { return a() + A_BYTES; }
    GT_INLINE unsigned full() const { return barriers + 16 * stage; }
    GT_INLINE unsigned empty() const { return full() + 8; }
    GT_INLINE void advance() {
        if (++stage == STAGES) stage = 0, phase ^= 1;
    }
};

template <int A_SLICES, int B_SLICES>
GT_INLINE void feed(Ring<A_SLICES, B_SLICES> &ring, const gt_product_arguments &args, Place place,
                    int steps) {
    const gt_problem &p = args.problem;
    long long a_tile = (p.a.members > 1) * place.z * gt_tiles(p.a.lines, GT_FUSED_TILE) + place.x;
    long long b_tile = (p.b.members > 1) * place.z * gt_tiles(p.b.lines, GT_FUSED_TILE) + place.y;
    const char *a = (const char *)args.a_slices + a_tile * steps * ring.A_BYTES;
    const char *b = (const char *)args.b_slices + b_tile * steps * ring.B_BYTES;
    for (int step = 0; step < steps; step++, a += ring.A_BYTES, b += ring.B_BYTES) {
        barrier_wait(ring.empty(), ring.phase ^ 1);
        barrier_expect(ring.full(), ring.A_BYTES + ring.B_BYTES);
        bulk_copy(ring.a(), a, ring.A_BYTES, ring.full());
        bulk_copy(ring.b(), b, ring.B_BYTES, ring.full());
        ring.advance();
    }
}

// The matrix unit rounds toward zero as it accumulates. So the leading product starts afresh at
// each step and joins `sums` by an ordinary addition, made while the small products run. Their
// own drift is 2^-11 of that, and they stay in the unit.
template <int A_SLICES, int B_SLICES>
GT_INLINE void accumulate(Ring<A_SLICES, B_SLICES> &ring, Fragment &sums, int half, int steps,
                          float weight) {
    constexpr bool REFINED = A_SLICES + B_SLICES > 2;
    Fragment leading, small;
#pragma unroll
    for (int e = 0; e < 64; e++) sums[e] = small[e] = 0;
    for (int step = 0; step < steps; step++) {
        unsigned a = ring.a() + half * SLICE_BYTES / 2, b = ring.b();
        barrier_wait(ring.full(), ring.phase);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        multiply(leading, a, b, false);
        commit();
        if (B_SLICES > 1) multiply(small, a, b + SLICE_BYTES, true);
        if (A_SLICES > 1) multiply(small, a + SLICE_BYTES, b, true);
        if (REFINED) commit();
        await<REFINED>(leading);
#pragma unroll
        for (int e = 0; e < 64; e++) sums[e] += leading[e];
        if (REFINED) await<0>(small);
        if (threadIdx.x % 32 == 0) barrier_arrive(ring.empty());
        ring.advance();
    }
#pragma unroll
    for (int e = 0; e < 64; e++) sums[e] += weight * small[e];
}

// The outputs that a thread holds: rows `top` and `top` + 8, by 32 columns from `left` on.
struct Outputs {
    int member, top, left;
    gt_scale *rows, *columns;  // the warp's 16 and 128, in shared memory

    GT_INLINE static int row(int e) { return e / 2 % 2 * 8; }
    GT_INLINE static int column(int e) { return e / 4 * 8 + e % 2; }
};

constexpr int WARP_SCALES = 16 + GT_FUSED_TILE;

// Fetched before the products, which hide the wait. Past an edge the last line's scale stands in.
GT_INLINE Outputs prepare_outputs(const gt_product_arguments &args, Place place, int warp,
                                  gt_scale *scales) {
    const gt_problem &p = args.problem;
    int lane = threadIdx.x % 32, top = place.x * GT_FUSED_TILE + warp * 16,
        left = place.y * GT_FUSED_TILE;
    auto scale = [&](const gt_factor &factor, const gt_line *lines, int line) {
        return scale_at(args.numerics, factor, lines, place.z, min(line, int(factor.lines) - 1));
    };
    __syncwarp();
    if (lane < 16) scales[lane] = scale(p.a, args.a_lines, top + lane);
#pragma unroll
    for (int j = 0; j < GT_FUSED_TILE; j += 32)
        scales[16 + j + lane] = scale(p.b, args.b_lines, left + j + lane);
    __syncwarp();
    return {int(place.z), top + lane / 4, left + lane % 4 * 2, scales + lane / 4,
            scales + 16 + lane % 4 * 2};
}

GT_INLINE void write_out(const gt_product_arguments &args, Fragment &sums, Outputs at) {
    const gt_problem &p = args.problem;
    int rows_left = p.a.lines - at.top, columns_left = p.b.lines - at.left;
    auto inside = [&](int e) {
        return (at.row(e) < rows_left) & (at.column(e) < columns_left) &
               gt_is_written(p.side, at.top + at.row(e), at.left + at.column(e));
    };
    float bias[2] = {};
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if (p.bias && 8 * i < rows_left)
            bias[i] = p.bias[at.member * p.bias_stride + at.top + 8 * i];
    }
    unsigned held[2] = {};
#pragma unroll
    for (int e = 0; e < 64; e++) {
        gt_scale a = at.rows[at.row(e)], b = at.columns[at.column(e)];
        held[e / 32] |= unsigned(is_held_back(args.numerics, sums[e], a, b)) << e % 32;
        sums[e] = p.alpha * gt_unscale(sums[e], a, b) + bias[at.row(e) / 8];
    }
    // All of C is read first: D may be C, so the compiler would not move a load above a store.
    if (p.beta != 0) {
        const float *c =
            gt_member(p.c, p.indirect, p.c_stride, at.member) + at.left * p.c_ld + at.top;
#pragma unroll
        for (int e = 0; e < 64; e++)
            sums[e] += p.beta * (inside(e) ? c[at.column(e) * p.c_ld + at.row(e)] : 0);
    }
    if (p.activation == GT_ACTIVATION_RELU) {
#pragma unroll
        for (int e = 0; e < 64; e++) sums[e] = relu(sums[e]);
    } else if (p.activation == GT_ACTIVATION_GELU) {
#pragma unroll
        for (int e = 0; e < 64; e++) sums[e] = gelu(sums[e]);
    }
    float *d = gt_member(p.d, p.indirect, p.d_stride, at.member) + at.left * p.d_ld + at.top;
    if (!p.side && inside(63) && !(held[0] | held[1])) {  // the common case needs no tests
#pragma unroll
        for (int e = 0; e < 64; e++) d[at.column(e) * p.d_ld + at.row(e)] = sums[e];
        return;
    }
#pragma unroll
    for (int e = 0; e < 64; e++) {
        if (inside(e) & !(held[e / 32] >> e % 32 & 1))
            d[at.column(e) * p.d_ld + at.row(e)] = sums[e];
    }
    for (auto rest = (unsigned long long)held[1] << 32 | held[0]; rest; rest &= rest - 1) {
        int e = __ffsll(rest) - 1;
        if (inside(e)) hold_back(args, at.member, at.top + at.row(e), at.left + at.column(e));
    }
}

template <int A_SLICES, int B_SLICES>
GT_INLINE void fused(const gt_product_arguments &args) {
    extern __shared__ char memory[];
    __shared__ gt_scale scales[2 * WARPGROUP / 32][WARP_SCALES];
    __shared__ unsigned long long barriers[2 * Ring<A_SLICES, B_SLICES>::STAGES];
    Ring<A_SLICES, B_SLICES> ring{(shared_address(memory) + 1023) & ~1023u,
                                  shared_address(barriers)};
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < ring.STAGES; stage++, ring.advance()) {
            barrier_init(ring.full(), 1);
            barrier_init(ring.empty(), 2 * WARPGROUP / 32);
        }
        ring.phase = 0;
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();

    const gt_problem &p = args.problem;
    unsigned rows = gt_tiles(p.a.lines, GT_FUSED_TILE),
             columns = gt_tiles(p.b.lines, GT_FUSED_TILE);
    unsigned tiles = rows * columns * p.batch;
    int steps = gt_tiles(p.k, GT_TILE), role = __shfl_sync(~0u, threadIdx.x / WARPGROUP, 0);
    if (role == 0) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x != 0) return;
        for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
            feed(ring, args, fused_tile(tile, rows, columns), steps);
        }
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
            int warp = threadIdx.x / 32 - 4;
            Outputs outputs =
                prepare_outputs(args, fused_tile(tile, rows, columns), warp, scales[warp]);
            Fragment sums;
            accumulate(ring, sums, role - 1, steps, 1 / gt_lift(args.numerics));
            write_out(args, sums, outputs);
        }
    }
}

// The digits are the number of slices of A and of B.
extern "C" __global__ void __launch_bounds__(GT_FUSED_THREADS, 1)
    gt_fused_11(gt_product_arguments args) {
    fused<1, 1>(args);
}

extern "C" __global__ void __launch_bounds__(GT_FUSED_THREADS, 1)
    gt_fused_12(gt_product_arguments args) {
    fused<1, 2>(args);
}

extern "C" __global__ void __launch_bounds__(GT_FUSED_THREADS, 1)
    gt_fused_21(gt_product_arguments args) {
    fused<2, 1>(args);
}

extern "C" __global__ void __launch_bounds__(GT_FUSED_THREADS, 1)
    gt_fused_22(gt_product_arguments args) {
    fused<2, 2>(args);
}
