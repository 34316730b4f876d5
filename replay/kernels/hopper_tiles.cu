// The order in which the blocks of the fused product take the tiles of D.

struct Work {
    int member, row, column;
    int a_tile, b_tile;  // among all the tiles of the factor's members
};

// The blocks of a cluster take tiles of one column, and so share B. If the rows are odd, the
// block that is left over multiplies the last tile again, and writes nothing.
struct Schedule {
    unsigned next, end, stride;

    GT_INLINE Schedule(const gt_fused_arguments &args) {
        Cluster cluster = this_cluster();
        next = cluster.index, stride = cluster.count;
        end = rows(args) * args.b.tiles * unsigned(args.product.problem.batch);
    }

    GT_INLINE static unsigned rows(const gt_fused_arguments &args) {
        return this_cluster().size > 1 ? (args.a.tiles + 1) / 2 : args.a.tiles;
    }

    GT_INLINE bool has_work() const { return next < end; }
    GT_INLINE void advance() { next += stride; }

    // Tiles are taken in bands of 16 rows, so that those in progress fit the L2 cache.
    GT_INLINE Work work(const gt_fused_arguments &args) const {
        const gt_problem &p = args.product.problem;
        Cluster cluster = this_cluster();
        unsigned band = BAND / cluster.size, columns = args.b.tiles, each = rows(args) * columns;
        unsigned within = next % each, top = within / (band * columns) * band;
        unsigned height = min(rows(args) - top, band);
        within -= top * columns;
        int member = next / each, column = within / height;
        int row = (top + within % height) * cluster.size + cluster.rank;
        return {member, row, column,
                (p.a.members > 1) * member * args.a.tiles + min(row, args.a.tiles - 1),
                (p.b.members > 1) * member * args.b.tiles + column};
    }
};
