#include "lower.h"

#include <stdlib.h>

#include "blocks.h"
#include "common/general.h"
#include "gpu/path.h"
#include "gpu/profit.h"
#include "routine.h"
#include "solve.h"

enum {
    // The order of the largest diagonal block that is not halved, unless estimates say otherwise.
    LEAF = 512,
    SMALLEST_LEAF = 128,  // that estimates may choose
    // trsm and trmm make at least so many blocks, so that most of a small call is products too.
    LEAST_BLOCKS = 8,
    // A call that is large enough to pay, and whose blocks we solve ourselves, has fewer launches.
    LEAST_BLOCKS_FOR_SPEED = 2,
    // Cuts fall at multiples of this where they can, which keeps the kernels' tiles whole.
    ALIGNMENT = 256,
};

typedef struct {
    const gt_walk *walk;
    const gt_recipe *recipe;
    gt_entry gemm;  // the entry of the products
    int64_t leaf;   // for trsm and trmm
} lowering;

static bool visit(const lowering *l, gt_step step) { return l->walk->visit(l->walk->state, &step); }

static bool multiply(const lowering *l, const gt_call *product) {
    gt_job job = gt_job_of(l->recipe, product);
    return visit(l, (gt_step){.kind = GT_STEP_JOB, .call = product, .job = &job});
}

static void halve(int64_t order, gt_range halves[2]) {
    int64_t unit = ALIGNMENT;
    while (unit > 1 && 4 * unit > order) unit /= 2;
    halves[0] = (gt_range){0, gt_round_up(order / 2, unit)};
    halves[1] = (gt_range){halves[0].count, order - halves[0].count};
}

static bool has_estimates(const lowering *l) {
    return l->walk->image && l->walk->image->rates.fp32;
}

static double seconds_of(const lowering *l, const gt_call *product) {
    gt_job job = gt_job_of(l->recipe, product);
    return gt_job_seconds(l->walk->image, &job);
}

// Whether the triangle's path computes the whole square, and the three blocks would be faster.
// They leave out a quarter, but cut each line into slices twice. With no estimates, they are.
static bool is_worth_halving(const lowering *l, const gt_call *triangle, const gt_call blocks[3]) {
    if (!has_estimates(l)) return true;
    gt_call square = *triangle;
    square.fill = GT_FILL_FULL;
    double seconds = seconds_of(l, triangle);
    return seconds > 0.75 * seconds_of(l, &square) && seconds > seconds_of(l, &blocks[0]) +
                                                                    seconds_of(l, &blocks[1]) +
                                                                    seconds_of(l, &blocks[2]);
}

static bool multiply_triangle(const lowering *l, const gt_call *product) {
    if (product->n <= LEAF || !product->a.used) return multiply(l, product);
    gt_range h[2];
    halve(product->n, h);
    bool is_lower = product->fill == GT_FILL_LOWER;
    gt_call blocks[] = {gt_product_part(product, h[is_lower], h[!is_lower]),
                        gt_product_part(product, h[0], h[0]), gt_product_part(product, h[1], h[1])};
    if (!is_worth_halving(l, product, blocks)) return multiply(l, product);
    return multiply(l, &blocks[0]) && multiply_triangle(l, &blocks[1]) &&
           multiply_triangle(l, &blocks[2]);
}

static gt_square square_of(const gt_call *call, const gt_operand *x, gt_fill fill) {
    return (gt_square){.element = gt_element_of(x->type),
                       .data = x->data,
                       .order = x->run,
                       .ld = x->ld,
                       .stride = call->entry->indirect ? x->offset : x->stride,
                       .members = x->members,
                       .indirect = call->entry->indirect,
                       .side = fill == GT_FILL_UPPER ? 1 : -1,
                       .hermitian = gt_is_hermitian(call->entry->operation)};
}

// gemmt, syrk and herk are one product on a triangle, and syr2k and her2k two.
static bool update(const lowering *l, const gt_call *call) {
    gt_operation operation = call->entry->operation;
    gt_step make_real = {GT_STEP_MAKE_REAL, call, .square = square_of(call, &call->d, call->fill)};
    // BLAS leaves C alone if it has nothing to do, and else takes its diagonal for real.
    bool is_real = make_real.square.hermitian && (call->a.used || call->beta != 1);
    gt_call product = *call;
    product.entry = &l->gemm;
    if (is_real && call->c.used && !visit(l, make_real)) return false;
    if (!multiply_triangle(l, &product)) return false;
    if (call->a.used && gt_is_rank_2k(operation)) {
        product.a = call->b, product.a.by_rows = call->a.by_rows;
        product.b = call->a, product.b.by_rows = call->b.by_rows;
        gt_set_scalars(&product, is_real ? conj(call->alpha) : call->alpha, 1);
        if (!multiply_triangle(l, &product)) return false;
    }
    return !is_real || visit(l, make_real);
}

static int64_t filled_ld(const gt_call *call) { return gt_round_up(call->k, 4); }

size_t gt_lowering_bytes(const gt_call *call) {
    if (!call->side || gt_is_triangular(call->entry->operation) || !call->a.used) return 0;
    double entries = (double)call->a.members * call->k * filled_ld(call);
    return gt_round_up(fmin(entries * gt_dtype_size(call->d.type), 0x1p60), 256);
}

// symm and hemm are one product, once A has been filled out.
static bool multiply_symmetric(const lowering *l, const gt_call *call) {
    gt_step fill_out = {GT_STEP_FILL_OUT, call, .square = square_of(call, &call->a, call->a_fill)};
    gt_operand filled = call->a;
    filled.data = fill_out.square.filled = l->walk->scratch;
    filled.ld = fill_out.square.filled_ld = filled_ld(call);
    filled.stride = filled.members > 1 ? filled.ld * call->k : 0;
    gt_call product = gt_side_product(call, &l->gemm, filled, call->b, call->d);
    gt_job job = gt_job_of(l->recipe, &product);
    job.other_scratch = gt_lowering_bytes(call);
    return visit(l, fill_out) &&
           visit(l, (gt_step){.kind = GT_STEP_JOB, .call = &product, .job = &job});
}

// The product that carries the lines `from` of B, by way of A, to the lines `to` of D. trmm adds it
// to what it has made of those. trsm takes it from their right-hand sides, which it scales by
// alpha.
static gt_call carrying_product(const lowering *l, const gt_call *call, gt_range from,
                                gt_range to) {
    gt_operand between = call->side == GT_SIDE_LEFT ? gt_block(call, call->a, to, from)
                                                    : gt_block(call, call->a, from, to);
    gt_call product = gt_side_product(call, &l->gemm, between, gt_lines(call, call->b, from),
                                      gt_lines(call, call->d, to));
    bool solves = call->entry->operation == GT_OPERATION_TRSM;
    gt_set_scalars(&product, solves ? -1 : call->alpha, solves ? call->alpha : 1);
    return product;
}

// trsm and trmm, by halves. The diagonal blocks go to substitution or to the library, so nothing is
// inverted that it would not invert, and no Inf meets a zero that stands for the other triangle.
static bool apply_triangle(const lowering *l, const gt_call *call) {
    if (call->k <= l->leaf) {
        bool is_ours = gt_can_solve(l->walk->image, call);
        return visit(l, (gt_step){.kind = is_ours ? GT_STEP_SOLVE : GT_STEP_NATIVE, .call = call});
    }
    gt_range h[2];
    halve(call->k, h);
    bool is_forward = gt_is_forward(call);
    gt_range from = h[!is_forward], to = h[is_forward];  // the first half's result needs no other
    gt_call product = carrying_product(l, call, from, to);
    gt_call source = gt_diagonal_part(call, from), target = gt_diagonal_part(call, to);
    if (call->entry->operation == GT_OPERATION_TRMM)
        return apply_triangle(l, &target) && multiply(l, &product) && apply_triangle(l, &source);
    target.alpha = 1;
    return apply_triangle(l, &source) && multiply(l, &product) && apply_triangle(l, &target);
}

// Of the powers of two up to `largest`, the leaf with which a block of that order is fastest.
static int64_t fastest_leaf(const lowering *l, const gt_call *call, int64_t largest) {
    int64_t best = largest;
    double least = INFINITY, products = 0;
    for (int64_t order = largest; order >= SMALLEST_LEAF; order /= 2) {
        gt_call block = gt_diagonal_part(call, (gt_range){0, order});
        gt_range from = {0, order / 2}, to = {order / 2, order / 2};
        gt_call product = carrying_product(l, call, from, to);
        const gt_image *image = l->walk->image;
        double each =
            (gt_can_solve(image, &block) ? gt_solve_seconds : gt_routine_seconds)(image, &block);
        double seconds = products + largest / order * each;
        if (seconds < least) least = seconds, best = order;
        products += largest / order * seconds_of(l, &product);
    }
    return best;
}

// GEMMTRACE_LEAF is for `python -m benchmarks.level3 --leaves`.
static int64_t leaf_of(const lowering *l, const gt_call *call) {
    const char *text = getenv("GEMMTRACE_LEAF");
    if (text && atoll(text) > 0) return atoll(text);
    gt_call smallest = gt_diagonal_part(call, (gt_range){0, 1});
    bool is_for_speed = gt_can_solve(l->walk->image, &smallest) && !gt_is_too_small_to_pay(call);
    int64_t most = gt_tiles(call->k, is_for_speed ? LEAST_BLOCKS_FOR_SPEED : LEAST_BLOCKS),
            power = SMALLEST_LEAF;
    while (power < most) power *= 2;
    return gt_at_most(
        most, has_estimates(l) && power > SMALLEST_LEAF ? fastest_leaf(l, call, power) : LEAF);
}

bool gt_lower(const gt_job *whole, const gt_walk *walk) {
    gt_call call = gt_column_major(whole->call);
    lowering l = {.walk = walk, .recipe = &whole->recipe, .gemm = *call.entry};
    l.gemm.operation = GT_OPERATION_GEMM, l.gemm.symmetric = false;
    if (!call.side) return update(&l, &call);
    if (!call.a.used) {  // D is beta·C
        gt_call product = gt_side_product(&call, &l.gemm, call.a, call.b, call.d);
        return multiply(&l, &product);
    }
    if (!gt_is_triangular(call.entry->operation)) return multiply_symmetric(&l, &call);
    l.leaf = leaf_of(&l, &call);
    return apply_triangle(&l, &call);
}
