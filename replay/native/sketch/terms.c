#include "terms.h"

#include "core/numbers.h"
#include "cpu/cpu.h"
#include "gpu/path.h"
#include "gpu/scratch.h"
#include "kernels/common/substitution.h"

enum { FOLD, PLAIN_FOLD, TOTALS, COMBINE, GATHER, SUBSTITUTE, KERNELS };
// A GPU needs this many items to be busy, and the CPU reads this many blocks of lines at a time.
enum { GPU_ITEMS = 1 << 17, MOST_PARTS = 64, CPU_BLOCKS = 16 };

static gt_view view_of(const gt_call *call, const gt_operand *x, int axis, int64_t length,
                       gt_op op) {
    static const int numbers[] = {
        [GT_DTYPE_FP32] = GT_NUMBER_FP32, [GT_DTYPE_FP64] = GT_NUMBER_FP64,
        [GT_DTYPE_FP16] = GT_NUMBER_FP16, [GT_DTYPE_BF16] = GT_NUMBER_BF16,
        [GT_DTYPE_INT8] = GT_NUMBER_INT8, [GT_DTYPE_INT32] = GT_NUMBER_INT32};
    int64_t bytes = gt_dtype_size(x->type);
    bool is_along_run = x->by_rows == (axis == GT_ROWS), indirect = call->entry->indirect;
    return (gt_view){
        .data = x->data,
        .lines = axis == GT_ROWS ? call->m : call->n,
        .length = length,
        .line_step = bytes * (is_along_run ? x->ld : 1),
        .position_step = bytes * (is_along_run ? 1 : x->ld),
        .member_step = bytes * (indirect         ? x->offset
                                : x->members > 1 ? x->stride
                                                 : 0),
        .indirect = indirect,
        .number = numbers[gt_real_type(x->type)],
        .part_bytes = gt_element_of(x->type).is_complex ? bytes / 2 : 0,
        .conjugate = op == GT_OP_C,
        .axis = axis,
    };
}

gt_sketch_step gt_sketch_layout(const gt_call *call) {
    bool is_batch = call->batch > 1;
    gt_sketch_step step = {
        .sums = gt_element_of(call->d.type),
        .is_whole = !is_batch && call->m <= GT_BUCKETS && call->n <= GT_BUCKETS,
        .side = (call->fill == GT_FILL_UPPER) - (call->fill == GT_FILL_LOWER),
        .rows = is_batch ? GT_BUCKETS : gt_slots(call->m),
        .columns = is_batch ? GT_BUCKETS : gt_slots(call->n),
        .batch = call->batch,
    };
    return step;
}

bool gt_has_term(const gt_call *call, gt_term term) {
    if (term == GT_TERM_SECOND) return call->a.used && gt_is_rank_2k(call->entry->operation);
    const gt_operand *operands[] = {&call->d, &call->a, &call->c, &call->bias};
    return operands[term]->used;
}

// The square A of a call with a side, of which one triangle is read.
static gt_view square_view_of(const gt_call *call, int axis) {
    gt_view x = view_of(call, &call->a, axis, call->k, call->trans_a);
    bool is_turned = (call->trans_a != GT_OP_N) != (axis == GT_COLUMNS);
    x.side = (call->a_fill == GT_FILL_UPPER) != is_turned ? 1 : -1;
    x.mirrored = !gt_is_triangular(call->entry->operation);
    x.hermitian = gt_is_hermitian(call->entry->operation);
    x.unit = call->unit_diagonal;
    return x;
}

static gt_sketch_step step_of(const gt_call *call, gt_term term) {
    gt_sketch_step s = gt_sketch_layout(call);
    if (term == GT_TERM_PRODUCT && call->side) {
        bool left = call->side == GT_SIDE_LEFT;
        gt_view b = view_of(call, &call->b, left ? GT_COLUMNS : GT_ROWS, call->k, GT_OP_N);
        s.left = left ? square_view_of(call, GT_ROWS) : b;
        s.right = left ? b : square_view_of(call, GT_COLUMNS);
    } else if (term == GT_TERM_SECOND) {
        gt_operand left = call->b, right = call->a;
        left.by_rows = call->a.by_rows, right.by_rows = call->b.by_rows;
        s.left = view_of(call, &left, GT_ROWS, call->k, call->trans_a);
        s.right = view_of(call, &right, GT_COLUMNS, call->k, call->trans_b);
    } else if (term == GT_TERM_PRODUCT) {
        s.left = view_of(call, &call->a, GT_ROWS, call->k, call->trans_a);
        s.right = view_of(call, &call->b, GT_COLUMNS, call->k, call->trans_b);
    } else if (term == GT_TERM_BIAS) {  // a column, times a row of ones
        s.left = view_of(call, &call->bias, GT_ROWS, 1, GT_OP_N);
        s.left.line_step = gt_dtype_size(call->bias.type);
        s.right = (gt_view){.lines = call->n, .length = 1, .axis = GT_COLUMNS};
    } else {
        s.left = view_of(call, term == GT_TERM_C ? &call->c : &call->d, GT_ROWS, call->n, GT_OP_N);
        s.left.side = s.side;
        s.left.mirrored = call->entry->symmetric;
        s.left.hermitian = s.side && gt_is_hermitian(call->entry->operation);
    }
    s.has_right = s.right.lines > 0;
    return s;
}

// With no memory, this only counts the bytes that the steps need.
typedef struct {
    const gt_call *call;
    gt_context *context;
    char *memory;
    size_t bytes;
    bool ok;
} worker;

GT_INLINE gt_totals fold_on_cpu(const gt_sketch_step *s, bool is_plain) {
    gt_totals totals = {0};
    for (int64_t item = 0; item < s->items; item++) gt_fold(s, is_plain, item, &totals);
    return totals;
}

static void run(worker *w, int kernel, const gt_sketch_step *s) {
    if (w->context) {
        int64_t blocks = kernel == TOTALS ? 1 : gt_pieces(s->items, GT_THREADS);
        gt_task task = {
            &(gt_job){.call = w->call}, w->context, w->context->sketch_kernels, NULL, NULL, false};
        w->ok =
            w->ok && blocks <= GT_MAX_BLOCKS && (!w->memory || gt_launch(&task, kernel, blocks, s));
    } else if (w->memory && kernel == FOLD) {
        *s->totals = fold_on_cpu(s, false);
    } else if (w->memory && kernel == PLAIN_FOLD) {
        *s->totals = fold_on_cpu(s, true);
    } else if (w->memory && kernel == COMBINE) {
        for (int64_t item = 0; item < s->items; item++) gt_combine(s, item);
    } else if (w->memory && kernel == GATHER) {
        for (int64_t item = 0; item < s->items; item++) gt_gather(s, item);
    } else if (w->memory && kernel == SUBSTITUTE) {
        for (int64_t item = 0; item < s->items; item++) gt_substitute(s, item);
    }
}

static double *take_sums(worker *w, const gt_sketch_step *s, int64_t count) {
    return gt_carve(w->memory, &w->bytes, count * gt_sum_width(s->sums) * sizeof(double));
}

// Runs a step that writes `count` sums in parts, and adds those up in `to`.
static void run_in_parts(worker *w, int kernel, gt_sketch_step *s, int64_t count, double *to) {
    s->to = s->parts > 1 ? take_sums(w, s, s->parts * count) : to;
    run(w, kernel, s);
    gt_sketch_step gather = {
        .sums = s->sums, .items = count, .parts = s->parts, .from = s->to, .to = to};
    if (s->parts > 1) run(w, GATHER, &gather);
}

static const double *fold(worker *w, gt_sketch_step s, gt_view x, gt_totals *totals) {
    int64_t items = gt_fold_items(&x, s.batch), blocks = gt_pieces(x.lines, GT_BUCKETS);
    int64_t count = s.batch * x.length * gt_slots(x.lines);
    s.left = x;
    s.parts = w->context ? gt_at_most(blocks, gt_pieces(GPU_ITEMS, items))
                         : gt_pieces(blocks, CPU_BLOCKS);
    s.items = items * s.parts;
    s.totals = totals;
    int64_t thread_blocks = w->context ? gt_pieces(s.items, GT_THREADS) : 0;
    s.block_totals = gt_carve(w->memory, &w->bytes, thread_blocks * sizeof(gt_totals));
    double *folded = take_sums(w, &s, count);
    run_in_parts(w, gt_folds_plainly(&s) ? PLAIN_FOLD : FOLD, &s, count, folded);
    s.items = thread_blocks;
    run(w, TOTALS, &s);
    return folded;
}

static void substitute(worker *w, gt_sketch_step *s, int phase) {
    s->phase = phase;
    if ((s->items = gt_substitution_items(s)) > 0) run(w, SUBSTITUTE, s);
}

// Turns the step for the product of a triangle with B into that for the solution.
static gt_sketch_step solved(worker *w, gt_sketch_step s) {
    if (w->call->side == GT_SIDE_LEFT) {
        gt_view triangle = s.left;
        s.left = s.right, s.right = triangle, s.from = s.from_right;
    }
    s.to = take_sums(w, &s, s.batch * s.left.length * gt_solved_lines(&s));
    substitute(w, &s, GT_LOAD_LINES);
    for (; s.first < s.left.length; s.first += GT_SOLVED_AT_ONCE) {
        substitute(w, &s, GT_SOLVE_RUN);
        substitute(w, &s, GT_CARRY_RUN);
    }
    s.from = s.to, s.has_right = false, s.is_solved = true;
    return s;
}

static void sketch(worker *w, gt_sketch_step s, gt_term term, gt_sketched *to) {
    s.from = fold(w, s, s.left, &to->totals[term][0]);
    if (s.has_right) s.from_right = fold(w, s, s.right, &to->totals[term][1]);
    if (s.has_right && w->call->entry->operation == GT_OPERATION_TRSM) s = solved(w, s);
    int64_t blocks = s.batch * gt_pieces(s.left.length, GT_BUCKETS);
    s.parts = gt_at_most(w->context ? blocks : gt_pieces(blocks, CPU_BLOCKS), MOST_PARTS);
    s.items = s.parts * gt_cell_count(&s);
    run_in_parts(w, COMBINE, &s, gt_cell_count(&s), to->cells[term]);
}

static bool load_kernels(gt_context *context) {
    static const char *const names[KERNELS] = {"gt_sketch_fold",   "gt_sketch_plain_fold",
                                               "gt_sketch_totals", "gt_sketch_combine",
                                               "gt_sketch_gather", "gt_sketch_substitute"};
    const gt_gpu *gpu = context->gpu;
    for (int i = 0; i < KERNELS; i++) {
        void **kernel = &context->sketch_kernels[i];
        if (!*kernel && !gt_gpu_ok(gpu, gpu->module_function(kernel, context->module, names[i])))
            return false;
    }
    return true;
}

bool gt_sketch_term(const gt_call *call, gt_term term, gt_context *context, gt_sketched *to) {
    gt_sketch_step s = step_of(call, term);
    worker sizing = {call, context, .ok = true}, w = sizing;
    sketch(&sizing, s, term, to);
    if (!context) {
        gt_cpu_scratch *scratch = gt_cpu_take_scratch(sizing.bytes / sizeof(float));
        if (!scratch) return false;
        w.memory = (char *)scratch->words;
        sketch(&w, s, term, to);
        gt_cpu_keep_scratch(scratch);
        return true;
    }
    if (!sizing.ok || !load_kernels(context) ||
        !(w.memory = gt_scratch_borrow(context, call->queue.stream, sizing.bytes)))
        return false;
    s.counter = context->counters + gt_counter_index();
    s.count = &to->guarded;
    sketch(&w, s, term, to);
    gt_scratch_return(context);
    return w.ok;
}
