// The kernels for complex and fp64 calls and for integer slices (general.h).

typedef double WideTile[GT_TILE][GT_CUT_DEPTH + 1];

// The width as a constant, so that a loop's loads are issued together.
template <int WIDE>
GT_INLINE gt_cut of_width(gt_cut x) {
    x.element.wide = WIDE;
    return x;
}

template <int WIDE>
GT_INLINE void load_real_tile(WideTile tile, const gt_cut &cut, long long member,
                              long long first_line, long long first_k) {
    constexpr int EACH = GT_TILE * GT_CUT_DEPTH / GT_THREADS;
    const gt_cut x = of_width<WIDE>(cut);
    const float *data = gt_cut_member(&x, member);
    bool along_k = x.factor.along_k;
    int row = along_k ? threadIdx.x / GT_CUT_DEPTH : threadIdx.x % GT_TILE;
    int column = along_k ? threadIdx.x % GT_CUT_DEPTH : threadIdx.x / GT_TILE;
    int row_step = along_k ? GT_TILE / EACH : 0, column_step = along_k ? 0 : GT_CUT_DEPTH / EACH;
    double entries[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        long long line = first_line + row + i * row_step, l = first_k + column + i * column_step;
        entries[i] = line < gt_real_lines(&x) && l < x.k ? gt_real_entry(&x, data, line, l) : 0;
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) tile[row + i * row_step][column + i * column_step] = entries[i];
}

// Loads a tile of real lines, with zeros past the edges. The caller synchronises.
GT_INLINE void load_tile(WideTile tile, const gt_cut &x, long long member, long long first_line,
                         long long first_k) {
    if (x.element.wide) {
        load_real_tile<1>(tile, x, member, first_line, first_k);
    } else {
        load_real_tile<0>(tile, x, member, first_line, first_k);
    }
}

template <int WIDE>
GT_INLINE unsigned long long largest_of(const gt_cut &cut, long long member, long long line,
                                        long long first, int step) {
    const gt_cut x = of_width<WIDE>(cut);
    const float *data = gt_cut_member(&x, member);
    unsigned long long largest = 0;
#pragma unroll 8
    for (int i = 0; i < GT_SCAN_DEPTH; i++) {
        long long l = first + i * step;
        unsigned long long magnitude =
            gt_wide_magnitude(l < x.k ? gt_real_entry(&x, data, line << x.doubled, l) : 0);
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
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
    unsigned long long largest = line >= x.factor.lines ? 0
                                 : x.element.wide ? largest_of<1>(x, place.z, line, first, parts)
                                                  : largest_of<0>(x, place.z, line, first, parts);
    partial[part * lines + row] = largest;
    __syncthreads();
    if (part || line >= x.factor.lines) return;
    for (int i = 1; i < parts; i++) {
        largest = partial[i * lines + row] > largest ? partial[i * lines + row] : largest;
    }
    atomicMax(&args.lines[place.z * x.factor.lines + line].largest, largest);
}

// Takes the next slice of `rest`, and leaves the residual there.
GT_INLINE float take_slice(const gt_cut &x, double &rest) {
    float slice = x.integer ? gt_digit(&x, rest) : round_slice(rest, x.dropped, x.flush);
    rest = (rest - slice) * x.lift;
    return slice;
}

// Stores eight entries of a slice in the type that the library takes.
GT_INLINE void store_slice(const gt_cut_arguments &args, long long at, const float (&slice)[8]) {
    char *to = args.slices + at * args.bytes;
    if (args.bytes == 1) {
        unsigned long long digits = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) digits |= ((int)slice[i] & 0xffull) << 8 * i;
        *(unsigned long long *)to = digits;
    } else {
        store_floats(to, slice, args.cut.dropped);
    }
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
#pragma unroll
        for (int i = 0; i < 8; i++) slice[i] = take_slice(x, rest[i]);
        long long matrix = s * x.factor.members + place.z;
        store_slice(args, (matrix * args.padded_lines + line) * args.padded_k + k, slice);
    }
}

// Adds the library's last output to the sums in fp64. A block takes as many as a tile holds.
extern "C" __global__ void __launch_bounds__(256) gt_general_join(gt_sums sums) {
    constexpr int EACH = GT_TILE * GT_TILE / GT_THREADS;
    long long first = (long long)blockIdx.x * GT_TILE * GT_TILE + threadIdx.x;
    double found[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        long long at = first + i * GT_THREADS;
        found[i] = at < sums.size ? gt_sum_at(&sums, at) : 0;
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        if (first + i * GT_THREADS < sums.size) sums.joined[first + i * GT_THREADS] = found[i];
    }
}

GT_INLINE gt_wide_scale scale_at(const gt_cut &x, const gt_wide_line *lines, long long member,
                                 long long line) {
    return gt_wide_scale_of(&x, lines[(x.factor.members > 1 ? member * x.factor.lines : 0) + line]);
}

// A thread's outputs: one row, and a run of real columns.
constexpr int RUN = GT_TILE * GT_TILE / GT_THREADS;

// Writes the outputs that the guard keeps. Returns a bit for each that it holds back.
GT_INLINE unsigned store_safe_outputs(const gt_general_arguments &args, long long member,
                                      long long i, long long first) {
    const gt_general_problem &g = args.problem;
    const gt_sums &sums = args.sums;
    if (i >= g.a.factor.lines) return 0;
    gt_wide_scale a = sums.last ? scale_at(g.a, args.a_lines, member, i) : gt_wide_scale{};
    unsigned held = 0;
    for (int e = 0; e < RUN; e += 1 + g.b.doubled) {
        long long j = (first + e) >> g.b.doubled;
        if (j >= g.b.factor.lines || !gt_is_written(g.shape.side, i, j)) continue;
        if (sums.last) {
            long long at = member * sums.stride + (first + e) * sums.ld + i;
            double re = gt_sum_at(&sums, at), im = g.b.doubled ? gt_sum_at(&sums, at + sums.ld) : 0;
            gt_wide_scale b = scale_at(g.b, args.b_lines, member, j);
            if (!g.guarded || gt_is_wide_safe(re, im, a, b)) {
                gt_general_store(&g, member, i, j, gt_wide_unscale(re, a, b),
                                 gt_wide_unscale(im, a, b));
                continue;
            }
        }
        held |= 1u << e;
    }
    return held;
}

// Turns the sums into one tile of D, and recomputes in fp64 what the guard holds back.
extern "C" __global__ void __launch_bounds__(256) gt_general_finish(gt_general_arguments args) {
    __shared__ WideTile a, b;
    const gt_general_problem &g = args.problem;
    Place place = place_of(blockIdx.x, gt_tiles(g.a.factor.lines, GT_TILE),
                           gt_tiles(gt_real_lines(&g.b), GT_TILE));
    int row = threadIdx.x % GT_TILE, column = threadIdx.x / GT_TILE * RUN;
    long long i = place.x * GT_TILE + row, first = place.y * GT_TILE + column;
    unsigned held = store_safe_outputs(args, place.z, i, first);
    if (!__syncthreads_or(held != 0)) return;
    if (held && args.sums.last) atomicAdd(args.guarded, (unsigned long long)__popc(held));
    double sums[RUN] = {};
    for (long long k = 0; k < g.a.k; k += GT_CUT_DEPTH) {
        load_tile(a, g.a, place.z, place.x * GT_TILE, k);
        load_tile(b, g.b, place.z, place.y * GT_TILE, k);
        __syncthreads();
#pragma unroll 1
        for (int l = 0; l < GT_CUT_DEPTH; l++) {
#pragma unroll
            for (int e = 0; e < RUN; e++) sums[e] += a[row][l] * b[column + e][l];
        }
        __syncthreads();
    }
#pragma unroll 1
    for (int e = 0; e < RUN; e++) {
        if (held >> e & 1)
            gt_general_store(&g, place.z, i, (first + e) >> g.b.doubled, sums[0],
                             g.b.doubled ? sums[1] : 0);
        // Moving them down keeps every index constant, and so the sums in registers.
#pragma unroll
        for (int next = 1; next < RUN; next++) sums[next - 1] = sums[next];
    }
}
