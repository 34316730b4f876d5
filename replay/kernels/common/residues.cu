// The kernels of `residues` (residues.h), but for the products themselves.
#include "bytes.cuh"
#include "safe.cuh"

template <typename Real>
GT_INLINE void sum_way(const gt_cut &x, long long member, long long line, long long first,
                       double &squares, double &mass) {
    constexpr int EACH = 16;
#pragma unroll 1
    for (int l = 0; l < GT_NORM_SPAN; l += EACH * GT_NORM_WAYS) {
        Real entries[EACH];
        load_entries(entries, x, member, line, first + l, 0, GT_NORM_WAYS);
#pragma unroll
        for (double entry : entries)
            squares = fma(entry, entry, squares), mass += gt_wide_abs(entry);
    }
}

// Sums one span of GT_RESIDUE_LINES lines.
extern "C" __global__ void __launch_bounds__(256) gt_residues_scan(gt_survey_arguments args) {
    __shared__ double squares[GT_NORM_WAYS][GT_RESIDUE_LINES],
        masses[GT_NORM_WAYS][GT_RESIDUE_LINES];
    const gt_cut &x = args.factor.cut;
    bool along_k = x.factor.along_k;
    unsigned spans = gt_tiles(x.k, GT_NORM_SPAN),
             strips = gt_tiles(x.factor.lines, GT_RESIDUE_LINES);
    Place place = place_of(blockIdx.x, along_k ? spans : strips, along_k ? strips : spans);
    long long span = along_k ? place.x : place.y,
              top = (along_k ? place.y : place.x) * GT_RESIDUE_LINES;
    int row = along_k ? threadIdx.x / GT_NORM_WAYS : threadIdx.x % GT_RESIDUE_LINES;
    int way = along_k ? threadIdx.x % GT_NORM_WAYS : threadIdx.x / GT_RESIDUE_LINES;
    double own_squares = 0, own_mass = 0;
    if (x.element.wide) {
        sum_way<double>(x, place.z, top + row, span * GT_NORM_SPAN + way, own_squares, own_mass);
    } else {
        sum_way<float>(x, place.z, top + row, span * GT_NORM_SPAN + way, own_squares, own_mass);
    }
    squares[way][row] = own_squares, masses[way][row] = own_mass;
    __syncthreads();
    row = threadIdx.x;
    if (row >= GT_RESIDUE_LINES || top + row >= x.factor.lines) return;
    gt_norms norms = {};
    for (way = 0; way < GT_NORM_WAYS; way++)
        gt_add_way(&norms, x.element.is_complex, way, squares[way][row], masses[way][row]);
    args.factor.spans[(place.z * spans + span) * x.factor.lines + top + row] = norms;
}

// Gives each line its scale, and marks the tiles of those that the safe path must take.
extern "C" __global__ void __launch_bounds__(256) gt_residues_scale(gt_survey_arguments args) {
    const gt_residue_factor &f = args.factor;
    const gt_factor &x = f.cut.factor;
    Place place = place_of(blockIdx.x, gt_tiles(f.padded_lines, GT_THREADS), x.members);
    long long line = place.x * GT_THREADS + threadIdx.x, member = place.y;
    if (line >= f.padded_lines) return;
    int spans = gt_tiles(f.cut.k, GT_NORM_SPAN);
    gt_norms norms = {};
#pragma unroll 8
    for (int span = 0; span < (line < x.lines ? spans : 0); span++)
        gt_add_span(&norms, f.spans[(member * spans + span) * x.lines + line]);
    gt_residue_line found =
        gt_residue_line_of(args.limits, f.cut.k >> f.cut.element.is_complex, norms);
    *gt_line_at(&f, member, line) = found;
    if (found.scale != 0) return;
    long long across = (args.is_b ? args.unsafe.rows : args.unsafe.columns) * GT_GUARD_TILE;
    for (; member < args.batch; member += x.members) {
        for (long long other = 0; other < across; other += GT_GUARD_TILE)
            *gt_mark_at(args.unsafe, member, args.is_b ? other : line, args.is_b ? line : other) =
                1;
    }
}

// A thread converts so many neighbouring entries of one line, which make 16 bytes of each plane.
constexpr int CONVERTED = GT_RESIDUE_LINES * GT_RESIDUE_DEPTH / GT_THREADS;

typedef double ResidueTile[GT_RESIDUE_LINES][GT_RESIDUE_DEPTH];

// The order within a line spreads each kind of access over the banks.
GT_INLINE double &entry_of(ResidueTile &tile, int line, int l) {
    return tile[line][l ^ (line ^ l / CONVERTED * 2) % 16];
}

template <typename Real>
GT_INLINE void load_part(ResidueTile &tile, const gt_cut &x, long long member, long long top,
                         long long first, int part) {
    bool along_k = x.factor.along_k;
    int line = along_k ? threadIdx.x / GT_RESIDUE_DEPTH : threadIdx.x % GT_RESIDUE_LINES;
    int l = along_k ? threadIdx.x % GT_RESIDUE_DEPTH : threadIdx.x / GT_RESIDUE_LINES;
    int line_step = along_k ? GT_RESIDUE_LINES / CONVERTED : 0;
    int k_step = along_k ? 0 : GT_RESIDUE_DEPTH / CONVERTED, is_complex = x.element.is_complex;
    Real entries[CONVERTED];
    load_entries(entries, x, member, top + line, ((first + l) << is_complex) + part, line_step,
                 k_step << is_complex);
#pragma unroll
    for (int i = 0; i < CONVERTED; i++)
        entry_of(tile, line + i * line_step, l + i * k_step) = entries[i];
}

// Stores a byte for each of a thread's entries.
template <typename Byte>
GT_INLINE void store_bytes(signed char *to, unsigned flipped, Byte byte) {
    Segment segment;
#pragma unroll
    for (int i = 0; i < CONVERTED; i += 4)
        segment.pairs[i / 4] = pack_bytes(byte(i), byte(i + 1), byte(i + 2), byte(i + 3)) ^ flipped;
    *(Segment *)to = segment;
}

template <int IS_COMPLEX>
GT_INLINE void convert_tile(ResidueTile &tile, const gt_convert_arguments &args) {
    constexpr unsigned SIGNS = 0x01010101u * GT_RESIDUE_OFFSET;
    const gt_cut &x = args.factor.cut;
    const gt_panel &panel = args.panel;
    bool along_k = x.factor.along_k;
    unsigned steps = panel.k / GT_RESIDUE_DEPTH, strips = panel.lines / GT_RESIDUE_LINES;
    // Backwards, to start with what the scan left in the cache.
    Place place =
        place_of(gridDim.x - 1 - blockIdx.x, along_k ? steps : strips, along_k ? strips : steps);
    long long step = along_k ? place.x : place.y;
    long long top = (along_k ? place.y : place.x) * GT_RESIDUE_LINES;
    long long member = panel.first_member + place.z, first = step * GT_RESIDUE_DEPTH;
    int row = threadIdx.x / 8, l = threadIdx.x % 8 * CONVERTED;
    gt_residue_line line = *gt_line_at(&args.factor, member, panel.first_line + top + row);
    long long size = panel.members * panel.lines * panel.k,
              index = place.z * panel.lines + top + row;
    signed char *to = panel.planes + (args.tiled ? gt_tiled_offset(index, steps, step, l)
                                                 : index * panel.k + first + l);
    unsigned long long integers[1 + IS_COMPLEX][CONVERTED];
#pragma unroll
    for (int part = 0; part <= IS_COMPLEX; part++) {
        if (part) __syncthreads();
        if (x.element.wide) {
            load_part<double>(tile, x, member, panel.first_line + top, first, part);
        } else {
            load_part<float>(tile, x, member, panel.first_line + top, first, part);
        }
        __syncthreads();
        double scaled[CONVERTED], scale = part && x.conjugate ? -line.scale : line.scale;
#pragma unroll
        for (int i = 0; i < CONVERTED; i++) {
            scaled[i] = scale * entry_of(tile, row, l + i);
            integers[part][i] = gt_biased_integer(scaled[i]);
        }
        if (args.has_levels)
            store_bytes(to + (gt_planes(&args.moduli, IS_COMPLEX) + part) * size, 0,
                        [&](int i) { return gt_level(scaled[i], line.levels[part]); });
    }
#pragma unroll 1
    for (int index = 0; index < args.moduli.count; index++, to += size << IS_COMPLEX) {
        gt_modulus p = args.moduli.moduli[index];
        auto re = [&](int i) { return gt_fold(&p, 0, integers[0][i]); };
        auto im = [&](int i) { return IS_COMPLEX ? gt_fold(&p, 1, integers[IS_COMPLEX][i]) : 0; };
        store_bytes(to, SIGNS, [&](int i) { return gt_reduce_folded(&p, re(i) + im(i)); });
        if (IS_COMPLEX)
            store_bytes(to + size, SIGNS,
                        [&](int i) { return gt_reduce_folded(&p, re(i) - im(i)); });
    }
}

// Write the planes of a panel.
extern "C" __global__ void __launch_bounds__(256) gt_residues_convert(gt_convert_arguments args) {
    __shared__ ResidueTile tile;
    convert_tile<0>(tile, args);
}
extern "C" __global__ void __launch_bounds__(256, 2)
    gt_residues_convert_complex(gt_convert_arguments args) {
    __shared__ ResidueTile tile;
    convert_tile<1>(tile, args);
}

// The row, first of four columns and member of the panels that this thread takes.
GT_INLINE Place word_place(const gt_residue_product &p) {
    Place block = place_of(blockIdx.x, gt_tiles(p.a_panel.lines, GT_THREADS), p.b_panel.lines / 4);
    return {block.x * GT_THREADS + threadIdx.x, block.y * 4, block.z};
}

GT_INLINE void load_sums(int (&sums)[4], const gt_sums_arguments &args, Place at) {
    long long rows = args.product.a_panel.lines, columns = args.product.b_panel.lines;
#pragma unroll
    for (int e = 0; e < 4; e++) sums[e] = args.sums[(at.z * columns + at.y + e) * rows + at.x];
}

// Marks the tiles in which the vendor's product of levels leaves an output unproven.
extern "C" __global__ void __launch_bounds__(256) gt_residues_check(gt_sums_arguments args) {
    const gt_residue_product &p = args.product;
    Place at = word_place(p);
    if (at.x >= p.a_panel.lines) return;
    int sums[4];
    load_sums(sums, args, at);
    long long member = p.first_member + at.z;
    long long i = p.a_panel.first_line + at.x, j = p.b_panel.first_line + at.y;
#pragma unroll
    for (int e = 0; e < 4; e++) {
        if (!gt_is_proven(sums[e], gt_line_at(&p.a, member, i)->needs[args.plane / 2],
                          gt_line_at(&p.b, member, j + e)->needs[args.plane % 2]))
            *gt_mark_at(p.unsafe, member, i, j) = 1;
    }
}

// Reduces the vendor's product of residues to bytes.
extern "C" __global__ void __launch_bounds__(256) gt_residues_reduce(gt_sums_arguments args) {
    const gt_residue_product &p = args.product;
    Place at = word_place(p);
    if (at.x >= p.a_panel.lines) return;
    int sums[4];
    load_sums(sums, args, at);
    gt_modulus modulus = p.moduli.moduli[args.plane >> p.a.cut.element.is_complex];
    unsigned *word = gt_bytes_at(&p, args.plane, at.z, at.x, at.y);
    *word = reduce_four(modulus, sums[0], sums[1], sums[2], sums[3], args.carries, word);
}

template <int IS_COMPLEX>
GT_INLINE void rebuild_outputs(const gt_rebuild_arguments &args) {
    const gt_residue_product &p = args.product;
    const gt_general_problem &g = args.problem;
    Place at = word_place(p);
    long long member = p.first_member + at.z;
    long long i = p.a_panel.first_line + at.x, j = p.b_panel.first_line + at.y;
    if (at.x >= p.a_panel.lines || i >= g.a.factor.lines || j >= g.b.factor.lines) return;
    if (!gt_is_written(g.shape.side, i, j) && !gt_is_written(g.shape.side, i, j + 3)) return;
    const unsigned *from = gt_bytes_at(&p, 0, at.z, at.x, at.y);
    long long apart = gt_bytes_at(&p, 1, at.z, at.x, at.y) - from;
    unsigned words[GT_MAX_MODULI << IS_COMPLEX];
#pragma unroll
    for (int plane = 0; plane < GT_MAX_MODULI << IS_COMPLEX; plane++)
        words[plane] = plane < gt_planes(&p.moduli, IS_COMPLEX) ? from[plane * apart] : 0;
    if (*gt_mark_at(p.unsafe, member, i, j)) return;
    double a_unit = gt_line_at(&p.a, member, i)->unit, b_units[4], limbs[4][2][GT_LIMBS] = {};
#pragma unroll
    for (int e = 0; e < 4; e++) b_units[e] = gt_line_at(&p.b, member, j)[e].unit;
#pragma unroll
    for (int index = 0; index < GT_MAX_MODULI; index++) {
        if (index >= p.moduli.count) continue;  // with a break, hipRTC would not unroll it
#pragma unroll
        for (int e = 0; e < 4; e++)
            gt_add_residue(limbs[e], args.remainders.weights[index], IS_COMPLEX,
                           byte_of(words[index << IS_COMPLEX], e),
                           byte_of(words[(index << IS_COMPLEX) + IS_COMPLEX], e));
    }
    auto part = [&](int e, int index) {
        return gt_rebuild(&args.remainders, limbs[e][index], a_unit, b_units[e]);
    };
#pragma unroll
    for (int e = 0; e < 4; e++) {
        if (j + e < g.b.factor.lines && gt_is_written(g.shape.side, i, j + e))
            gt_general_store(&g, member, i, j + e, part(e, 0), IS_COMPLEX ? part(e, 1) : 0);
    }
}

// Turn the bytes into outputs, but for the safe path's tiles.
extern "C" __global__ void __launch_bounds__(256) gt_residues_rebuild(gt_rebuild_arguments args) {
    rebuild_outputs<0>(args);
}
extern "C" __global__ void __launch_bounds__(256)
    gt_residues_rebuild_complex(gt_rebuild_arguments args) {
    rebuild_outputs<1>(args);
}

extern "C" __global__ void __launch_bounds__(256) gt_residues_repair(gt_unsafe_arguments args) {
    const gt_general_problem &g = args.problem;
    Place tile = safe_tile(g);
    if (*gt_mark_at(args.unsafe, tile.z, tile.x * GT_SAFE_TILE,
                    tile.y * GT_SAFE_TILE >> g.b.doubled))
        repair_tile(g, tile, args.guarded, [](long long, long long) { return true; });
}
