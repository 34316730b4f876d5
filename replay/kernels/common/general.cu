// The kernels for complex and fp64 calls and for integer slices (general.h).
#include "safe.cuh"

typedef double WideTile[GT_TILE][GT_CUT_DEPTH + 1];

template <typename Real>
GT_INLINE void load_real_tile(WideTile tile, const gt_cut &x, long long member,
                              long long first_line, long long first_k) {
    constexpr int EACH = GT_TILE * GT_CUT_DEPTH / GT_THREADS;
    bool along_k = x.factor.along_k;
    int row = along_k ? threadIdx.x / GT_CUT_DEPTH : threadIdx.x % GT_TILE;
    int column = along_k ? threadIdx.x % GT_CUT_DEPTH : threadIdx.x / GT_TILE;
    int row_step = along_k ? GT_TILE / EACH : 0, column_step = along_k ? 0 : GT_CUT_DEPTH / EACH;
    Real entries[EACH], sign = gt_is_negated(&x, row, column) ? -1 : 1;
    load_entries(entries, x, member, first_line + row, first_k + column, row_step, column_step);
#pragma unroll
    for (int i = 0; i < EACH; i++)
        tile[row + i * row_step][column + i * column_step] = sign * entries[i];
}

// Loads a tile of real lines, with zeros past the edges. The caller synchronises.
GT_INLINE void load_tile(WideTile tile, const gt_cut &x, long long member, long long first_line,
                         long long first_k) {
    if (x.element.wide) {
        load_real_tile<double>(tile, x, member, first_line, first_k);
    } else {
        load_real_tile<float>(tile, x, member, first_line, first_k);
    }
}

// Magnitudes order as their bits do, with NaN last.
GT_INLINE unsigned magnitude_of(float x) { return gt_magnitude(x); }
GT_INLINE unsigned long long magnitude_of(double x) { return gt_wide_magnitude(x); }
GT_INLINE unsigned long long widened(unsigned bits) { return gt_wide_magnitude(gt_float(bits)); }
GT_INLINE unsigned long long widened(unsigned long long bits) { return bits; }

template <typename Real>
GT_INLINE unsigned long long largest_of(const gt_cut &x, long long member, long long line,
                                        long long first, int step) {
    Real entries[GT_SCAN_DEPTH / 2];
    auto largest = magnitude_of(Real(0));
#pragma unroll 1
    for (int half = 0; half < 2; half++, first += GT_SCAN_DEPTH / 2 * step) {
        load_entries(entries, x, member, line << x.doubled, first, 0, step);
#pragma unroll
        for (Real entry : entries)
            largest = magnitude_of(entry) > largest ? magnitude_of(entry) : largest;
    }
    return widened(largest);
}

// Finds each line's largest magnitude, with the grid of gt_scan.
extern "C" __global__ void __launch_bounds__(256) gt_general_scan(gt_cut_arguments args) {
    __shared__ unsigned long long partial[GT_THREADS];
    const gt_cut &x = args.cut;
    int lines = gt_scan_lines(x.factor), parts = GT_THREADS / lines;
    Place place =
        place_of(blockIdx.x, gt_tiles(x.k, gt_scan_k(x.factor)), gt_tiles(x.factor.lines, lines));
    int row = x.factor.along_k ? threadIdx.x / parts : threadIdx.x % lines;
    int part = x.factor.along_k ? threadIdx.x % parts : threadIdx.x / lines;
    long long line = place.y * lines + row, first = place.x * gt_scan_k(x.factor) + part;
    unsigned long long largest = x.element.wide ? largest_of<double>(x, place.z, line, first, parts)
                                                : largest_of<float>(x, place.z, line, first, parts);
    partial[part * lines + row] = largest;
    __syncthreads();
    if (part || line >= x.factor.lines) return;
    for (int i = 1; i < parts; i++) {
        largest = partial[i * lines + row] > largest ? partial[i * lines + row] : largest;
    }
    atomicMax(&args.lines[place.z * x.factor.lines + line].largest, largest);
}

// Takes the next slice of eight entries, and leaves their residuals in `rest`.
GT_INLINE void take_slice(const gt_cut &x, double (&rest)[8], float (&slice)[8]) {
    if (x.integer) {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            double digit = gt_digit(&x, rest[i]);
            slice[i] = digit;
            rest[i] = (rest[i] - digit) * x.lift;
        }
    } else {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            slice[i] = round_slice(rest[i], x.dropped, x.flush);
            rest[i] = (rest[i] - slice[i]) * x.lift;
        }
    }
}

// Stores eight entries of a slice in the type that the library takes.
GT_INLINE void store_slice(const gt_cut_arguments &args, char *to, const float (&slice)[8]) {
    if (args.bytes == 1) {
        unsigned long long digits = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            // Adding 1.5·2^23 leaves the integer in the low bits, faster than a conversion.
            digits |= (gt_bits(slice[i] + 12582912.0f) & 0xffull) << 8 * i;
        }
        *(unsigned long long *)to = digits;
    } else {
        store_floats(to, slice, args.cut.dropped);
    }
}

GT_INLINE long long slice_offset(const gt_cut_arguments &args, int slice, long long member,
                                 long long line, unsigned k) {
    int count = args.cut.count;
    if (args.tiled)
        return gt_tiled_offset(member * args.padded_lines + line, args.padded_k / GT_TILE * count,
                               k / GT_TILE * count + slice, k % GT_TILE * 2);
    long long matrix = slice * args.cut.factor.members + member;
    return ((matrix * args.padded_lines + line) * args.padded_k + k) * args.bytes;
}

// Writes the slices, contiguous along k and padded with zeros, and counts tiny entries.
extern "C" __global__ void __launch_bounds__(256) gt_general_cut(gt_cut_arguments args) {
    __shared__ WideTile tile;
    const gt_cut &x = args.cut;
    // Backwards, to start with what the scan left in the cache.
    Place place = place_of(gridDim.x - 1 - blockIdx.x, gt_tiles(args.padded_k, GT_CUT_DEPTH),
                           gt_tiles(args.padded_lines, GT_TILE));
    load_tile(tile, x, place.z, place.y * GT_TILE, place.x * GT_CUT_DEPTH);
    __syncthreads();
    int row = threadIdx.x / (GT_CUT_DEPTH / 8), column = threadIdx.x % (GT_CUT_DEPTH / 8) * 8;
    long long line = place.y * GT_TILE + row, k = place.x * GT_CUT_DEPTH + column;
    if (line >= args.padded_lines || k >= args.padded_k) return;
    gt_wide_line *found = args.lines + place.z * x.factor.lines + (line >> x.doubled);
    double scale = 1 / gt_line_unit(&x, line < gt_real_lines(&x) ? found->largest : 0), rest[8];
    unsigned tiny = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        rest[i] = tile[row][column + i] * scale;
        tiny += gt_is_wide_tiny(&x, tile[row][column + i], rest[i]);
    }
    if (tiny && !(line & x.doubled)) atomicAdd(&found->tiny, (unsigned long long)tiny);
    for (int s = 0; s < x.count; s++) {
        float slice[8];
        take_slice(x, rest, slice);
        store_slice(args, args.slices + slice_offset(args, s, place.z, line, k), slice);
    }
}

// Loads `count` sums by even steps, all at once, and zeros for the rest.
template <int MOST>
GT_INLINE void load_sums(double (&found)[MOST], const gt_sums &sums, long long at, long long step,
                         int count) {
    unsigned last[MOST];
#pragma unroll
    for (int e = 0; e < MOST; e++) {
        last[e] = e < count ? ((const unsigned *)sums.last)[at + e * step] : 0;
        found[e] = e < (sums.has_joined ? count : 0) ? sums.joined[at + e * step] : 0;
    }
#pragma unroll
    for (int e = 0; e < MOST; e++) found[e] = gt_sum_of(&sums, last[e], found[e]);
}

// Adds the library's last output to the sums in fp64. A block takes as many as a tile holds.
extern "C" __global__ void __launch_bounds__(256) gt_general_join(gt_sums sums) {
    constexpr int EACH = GT_TILE * GT_TILE / GT_THREADS;
    long long first = (long long)blockIdx.x * GT_TILE * GT_TILE + threadIdx.x;
    long long left = gt_tiles(sums.size - first, GT_THREADS);
    int count = left < EACH ? left : EACH;
    double found[EACH];
    load_sums(found, sums, first, GT_THREADS, count);
#pragma unroll
    for (int e = 0; e < EACH; e++) {
        if (e < count) sums.joined[first + e * GT_THREADS] = found[e];
    }
}

GT_INLINE gt_wide_scale scale_at(const gt_cut &x, const gt_wide_line *lines, long long member,
                                 long long line) {
    return gt_wide_scale_of(&x, lines[(x.factor.members > 1 ? member * x.factor.lines : 0) + line]);
}

GT_INLINE unsigned char *mark_of(const gt_general_arguments &args, Place tile) {
    const gt_general_problem &g = args.problem;
    return args.marks +
           (tile.z * gt_tiles(gt_real_lines(&g.b), GT_SAFE_TILE) + tile.y) *
               gt_tiles(g.a.factor.lines, GT_SAFE_TILE) +
           tile.x;
}

// Turns the sums into outputs, and marks the tiles of those that the guard holds back.
extern "C" __global__ void __launch_bounds__(256) gt_general_finish(gt_general_arguments args) {
    __shared__ gt_wide_scale scales[GT_FINISH_COLUMNS];
    // The first stays in a register, so that two blocks fit AMD's 64 KiB.
    __shared__ double later[GT_FINISH_COLUMNS - 1][GT_THREADS];
    const gt_general_problem &g = args.problem;
    int doubled = g.b.doubled;
    Place place = place_of(blockIdx.x, gt_tiles(g.a.factor.lines, GT_THREADS),
                           gt_tiles(gt_real_lines(&g.b), GT_FINISH_COLUMNS));
    long long i = place.x * GT_THREADS + threadIdx.x, first = place.y * GT_FINISH_COLUMNS;
    long long left = gt_real_lines(&g.b) - first;
    int count = left < GT_FINISH_COLUMNS ? left : GT_FINISH_COLUMNS;
    bool is_inside = i < g.a.factor.lines;
    double own[GT_FINISH_COLUMNS];
    load_sums(own, args.sums, place.z * args.sums.stride + first * args.sums.ld + i, args.sums.ld,
              is_inside ? count : 0);
    gt_wide_scale a = scale_at(g.a, args.a_lines, place.z, is_inside ? i : 0);
    if (threadIdx.x < count)
        scales[threadIdx.x] =
            scale_at(g.b, args.b_lines, place.z, (first + threadIdx.x) >> doubled);
    // The loop below is too long to unroll, and could not index registers.
#pragma unroll
    for (int e = 1; e < GT_FINISH_COLUMNS; e++) later[e - 1][threadIdx.x] = own[e];
    __syncthreads();
    if (!is_inside) return;
#pragma unroll 1
    for (int e = 0; e < count; e += 1 + doubled) {
        long long j = (first + e) >> doubled;
        if (!gt_is_written(g.shape.side, i, j)) continue;
        double re = e ? later[e - 1][threadIdx.x] : own[0];
        double im = doubled ? later[e][threadIdx.x] : re;
        gt_wide_scale b = scales[e];
        if (gt_is_wide_safe(&g, re, im, a, b)) {
            gt_general_store(&g, place.z, i, j, gt_wide_unscale(re, a, b),
                             doubled ? gt_wide_unscale(im, a, b) : 0);
        } else {
            *mark_of(args, {i / GT_SAFE_TILE, (first + e) / GT_SAFE_TILE, place.z}) = 1;
        }
    }
}

// Recomputes in fp64 what the guard held back, or everything if there are no sums.
extern "C" __global__ void __launch_bounds__(256) gt_general_repair(gt_general_arguments args) {
    const gt_general_problem &g = args.problem;
    Place tile = safe_tile(g);
    if (args.sums.last && !*mark_of(args, tile)) return;
    repair_tile(g, tile, args.guarded, [&](long long i, long long j) {
        if (!args.sums.last) return true;
        long long at = tile.z * args.sums.stride + (j << g.b.doubled) * args.sums.ld + i;
        return !gt_is_wide_safe(
            &g, gt_sum_at(&args.sums, at), gt_sum_at(&args.sums, at + g.b.doubled * args.sums.ld),
            scale_at(g.a, args.a_lines, tile.z, i), scale_at(g.b, args.b_lines, tile.z, j));
    });
}
