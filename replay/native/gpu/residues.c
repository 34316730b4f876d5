#include "residues.h"

#include "scratch.h"

enum { SCAN, SCALE, CONVERT, REBUILD = CONVERT + 2, REPAIR = REBUILD + 2 };

// Where the parts of a job lie in scratch. The panels have their largest sizes.
typedef struct {
    gt_general_problem problem;
    gt_panels panels;
    int is_complex;
    size_t zeroed_bytes, bytes;
} layout;

static gt_residue_factor factor_of(layout *l, char *base, gt_cut cut, bool tiled) {
    gt_factor x = cut.factor;
    int64_t padded = gt_round_up(x.lines, tiled ? GT_GUARD_TILE : GT_RESIDUE_LINES);
    int64_t spans = x.members * gt_tiles(cut.k, GT_NORM_SPAN) * x.lines;
    return (gt_residue_factor){
        .cut = gt_undoubled(cut),
        .spans = gt_carve(base, &l->bytes, spans * sizeof(gt_norms)),
        .lines = gt_carve(base, &l->bytes, x.members * padded * sizeof(gt_residue_line)),
        .padded_lines = padded,
    };
}

static gt_tile_marks marks_of(layout *l, char *base, const gt_problem *p) {
    int64_t rows = gt_tiles(p->a.lines, GT_GUARD_TILE),
            columns = gt_tiles(p->b.lines, GT_GUARD_TILE);
    return (gt_tile_marks){gt_carve(base, &l->bytes, rows * columns * p->batch), rows, columns};
}

static int factor_planes(const gt_job *job, const layout *l) {
    return gt_planes(&l->panels.product.moduli, l->is_complex) +
           (gt_is_bounded(job) << l->is_complex);
}

static int64_t members_of(const gt_residue_factor *x, int64_t members) {
    return x->cut.factor.members > 1 ? members : 1;
}

// Adds the panels to a layout that has their members and lines.
static layout with_panels(const gt_job *job, layout l, char *base, bool tiled) {
    gt_residue_product *p = &l.panels.product;
    p->a_panel.members = members_of(&p->a, p->members);
    p->b_panel.members = members_of(&p->b, p->members);
    gt_panel *both[] = {&p->a_panel, &p->b_panel};
    for (int i = 0; i < 2; i++) {
        gt_panel *x = both[i];
        x->k = gt_round_up(job->problem.k, GT_RESIDUE_DEPTH);
        x->planes = gt_carve(base, &l.bytes, factor_planes(job, &l) * x->members * x->lines * x->k);
    }
    int64_t outputs = p->members * p->a_panel.lines * p->b_panel.lines;
    p->bytes = gt_carve(base, &l.bytes, gt_planes(&p->moduli, l.is_complex) * outputs);
    l.panels.sums = gt_carve(base, &l.bytes, !tiled * outputs * sizeof(int));
    return l;
}

// With a null base it gives the sizes. Panels are halved until they fit the cap, with some to
// spare.
static layout lay_out(const gt_job *job, char *base, bool tiled) {
    layout l = {.problem = gt_general_problem_of(job, gt_numerics_of(job, false))};
    l.is_complex = l.problem.a.element.is_complex;
    gt_residue_product *p = &l.panels.product;
    p->moduli = gt_system_of(job)->moduli;
    p->unsafe = marks_of(&l, base, &job->problem);
    l.panels.spare = marks_of(&l, base, &job->problem);
    l.zeroed_bytes = l.bytes;
    p->a = factor_of(&l, base, l.problem.a, tiled);
    p->b = factor_of(&l, base, l.problem.b, tiled);
    p->members = job->problem.batch;
    p->a_panel.lines = p->a.padded_lines, p->b_panel.lines = p->b.padded_lines;
    for (size_t most = gt_scratch_cap() / 8 * 7;;) {
        layout whole = with_panels(job, l, base, tiled);
        if (whole.bytes + job->other_scratch <= most && gt_word_blocks(p) <= GT_MAX_BLOCKS)
            return whole;
        gt_panel *wider = p->a_panel.lines >= p->b_panel.lines ? &p->a_panel : &p->b_panel;
        if (p->members > 1) {
            p->members = gt_tiles(p->members, 2);
        } else if (wider->lines > GT_GUARD_TILE) {
            wider->lines = gt_round_up(wider->lines / 2, GT_GUARD_TILE);
        } else {
            return whole;
        }
    }
}

static int64_t scan_blocks(const gt_residue_factor *x) {
    return gt_tiles(x->cut.factor.lines, GT_RESIDUE_LINES) * gt_tiles(x->cut.k, GT_NORM_SPAN) *
           x->cut.factor.members;
}

static int64_t convert_blocks(const gt_panel *x) {
    return x->lines / GT_RESIDUE_LINES * (x->k / GT_RESIDUE_DEPTH) * x->members;
}

size_t gt_residues_bytes(const gt_job *job, bool tiled) {
    layout l = lay_out(job, NULL, tiled);
    const gt_residue_product *p = &l.panels.product;
    int64_t blocks = scan_blocks(&p->a) + scan_blocks(&p->b) + convert_blocks(&p->a_panel) +
                     convert_blocks(&p->b_panel);
    return blocks <= GT_MAX_BLOCKS && job->problem.k <= GT_RESIDUE_MOST_K ? l.bytes : GT_TOO_LARGE;
}

static bool survey(const gt_task *task, const gt_residue_product *p, bool is_b) {
    gt_survey_arguments x = {is_b ? p->b : p->a, gt_limits_of(task->job), p->unsafe,
                             task->job->problem.batch, is_b};
    return gt_launch(task, SCAN, scan_blocks(&x.factor), &x) &&
           gt_launch(task, SCALE,
                     gt_tiles(x.factor.padded_lines, GT_THREADS) * x.factor.cut.factor.members, &x);
}

// Moves a panel to its place in a product, and converts it unless it is there already.
static bool place_panel(const gt_task *task, gt_residue_product *p, bool is_b, int64_t first_line,
                        int64_t most_lines, bool tiled) {
    const gt_residue_factor *x = is_b ? &p->b : &p->a;
    gt_panel *panel = is_b ? &p->b_panel : &p->a_panel;
    int64_t first_member = x->cut.factor.members > 1 ? p->first_member : 0;
    if (panel->first_line == first_line && panel->first_member == first_member) return true;
    panel->first_line = first_line,
    panel->lines = gt_at_most(x->padded_lines - first_line, most_lines);
    panel->first_member = first_member, panel->members = members_of(x, p->members);
    return gt_launch(
        task, CONVERT + x->cut.element.is_complex, convert_blocks(panel),
        &(gt_convert_arguments){*x, *panel, p->moduli, gt_is_bounded(task->job), tiled});
}

gt_reason gt_residues_run(const gt_task *task, gt_multiplier multiplier) {
    const gt_job *job = task->job;
    layout l = lay_out(job, task->scratch, multiplier.tiled);
    gt_residue_product *p = &l.panels.product;
    if (!gt_clear_scratch(task, l.zeroed_bytes) || !survey(task, p, false) ||
        !survey(task, p, true))
        return GT_REASON_DEVICE_ERROR;
    int64_t members = p->members, rows = p->a_panel.lines, columns = p->b_panel.lines;
    int64_t down = gt_tiles(p->a.padded_lines, rows), across = gt_tiles(p->b.padded_lines, columns);
    p->a_panel.first_line = p->b_panel.first_line = -1;
    for (int64_t index = 0; index < gt_tiles(job->problem.batch, members) * across * down;
         index++) {
        p->first_member = index / down / across * members;
        p->members = gt_at_most(job->problem.batch - p->first_member, members);
        bool is_placed = place_panel(task, p, true, index / down % across * columns, columns,
                                     multiplier.tiled) &&
                         place_panel(task, p, false, index % down * rows, rows, multiplier.tiled);
        gt_reason reason =
            is_placed ? multiplier.multiply(task, &l.panels) : GT_REASON_DEVICE_ERROR;
        if (reason == GT_REASON_REWRITTEN)
            reason = gt_outcome(
                gt_launch(task, REBUILD + l.is_complex, gt_word_blocks(p),
                          &(gt_rebuild_arguments){*p, l.problem, gt_system_of(job)->remainders}));
        if (reason != GT_REASON_REWRITTEN) return index ? gt_late_failure(job) : reason;
    }
    bool ok = gt_launch(task, REPAIR, gt_safe_tiles(&l.problem),
                        &(gt_unsafe_arguments){l.problem, p->unsafe, task->guarded});
    return ok ? GT_REASON_REWRITTEN : gt_late_failure(job);
}

gt_cost gt_residues_cost(const gt_image *image, const gt_job *job, bool tiled) {
    // Of the memory's rate, fitted to an H200.
    const double scan_share = 1.1, convert_share = 1, rebuild_share = 0.63;
    layout l = lay_out(job, NULL, tiled);
    const gt_residue_product *p = &l.panels.product;
    double element = gt_dtype_size(job->call->d.type), k = p->a_panel.k;
    double a = k * p->a.padded_lines * p->a.cut.factor.members;
    double b = k * p->b.padded_lines * p->b.cut.factor.members;
    bool is_a_kept = p->a_panel.lines == p->a.padded_lines;
    double conversions = is_a_kept ? 1 : gt_tiles(p->b.padded_lines, p->b_panel.lines);
    double outputs = (double)job->problem.batch * p->a.padded_lines * p->b.padded_lines;
    double rebuilt = gt_planes(&p->moduli, l.is_complex) + element * (job->call->beta != 0 ? 2 : 1);
    gt_cost cost = {0};
    gt_add_kernel(&cost, image, l.zeroed_bytes, 1);
    double factors[] = {a, b};
    for (int i = 0; i < 2; i++) {
        gt_add_kernel(&cost, image, factors[i] * element, scan_share);
        gt_add_kernel(&cost, image, 0, 1);
        gt_add_kernel(&cost, image,
                      (i ? 1 : conversions) * factors[i] * (element + factor_planes(job, &l)),
                      convert_share);
    }
    gt_add_kernel(&cost, image, outputs * rebuilt * (job->problem.side ? 0.5 : 1), rebuild_share);
    gt_add_kernel(&cost, image, 0, 1);
    cost.device += gt_fp64_safe_seconds(image, job);
    return cost;
}
