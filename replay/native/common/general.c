#include "general.h"

enum {
    // With this many integer slices, the guard watches entries under 2^-20 of their line's largest.
    // Fewer slices are expected to lose small entries.
    GUARDED_SLICES = 4,
    TINY_DIGIT = GT_DIGIT_BITS - 1 - 20,
};

gt_element gt_element_of(gt_dtype type) {
    return (gt_element){.wide = type == GT_DTYPE_FP64 || type == GT_DTYPE_COMPLEX128,
                        .is_complex = type == GT_DTYPE_COMPLEX64 || type == GT_DTYPE_COMPLEX128};
}

bool gt_is_general(const gt_job *job) {
    return job->recipe.integers || job->call->d.type != GT_DTYPE_FP32;
}

// What the floor is for calls that are in fp64 already: the exact product of 72 bits of each line.
static gt_recipe all_digits(bool only_if_faster) {
    gt_recipe recipe = {.format = GT_FORMAT_INT8,
                        .only_if_faster = only_if_faster,
                        .integers = GT_INTEGERS_BOTH,
                        .scaled = true,
                        .guarded = true,
                        .accumulate = GT_ACCUMULATE_PLAIN,
                        .a_slices = GT_MAX_SLICES,
                        .b_slices = GT_MAX_SLICES};
    for (int order = GT_MAX_SLICES - 1; order >= 0; order--) {
        for (int a = 0; a <= order; a++) recipe.pairs[recipe.count++] = (gt_pair){a, order - a};
    }
    return recipe;
}

// Sums in fp32 round away all that A1·B2 and smaller products would add, so a recipe that has them
// cuts integers, whose sums are exact, and carries those in its format.
gt_recipe gt_recipe_for_fp64(const gt_recipe *recipe) {
    if (recipe->accumulate == GT_ACCUMULATE_FP64) return all_digits(recipe->only_if_faster);
    gt_recipe deep = *recipe;
    for (int i = 0; !recipe->integers && recipe->scaled && i < recipe->count; i++) {
        if (recipe->pairs[i].a == 1 && recipe->pairs[i].b == 2) deep.integers = GT_INTEGERS_BOTH;
    }
    return deep;
}

static int lift_bits(const gt_recipe *recipe, gt_integers operand) {
    return recipe->integers & operand ? GT_DIGIT_BITS : recipe->scaled ? GT_LIFT : 0;
}

static bool watches_tiny_entries(const gt_recipe *r) {
    return r->guarded && !(r->integers & GT_INTEGERS_A && r->a_slices < GUARDED_SLICES) &&
           !(r->integers & GT_INTEGERS_B && r->b_slices < GUARDED_SLICES);
}

static gt_cut cut_of(const gt_job *job, gt_numerics numerics, gt_integers operand) {
    const gt_call *call = job->call;
    const gt_recipe *recipe = &job->recipe;
    gt_element element = gt_element_of(call->d.type);
    bool is_a = operand == GT_INTEGERS_A, integer = recipe->integers & operand;
    gt_op op = is_a == (call->layout == GT_COLUMN_MAJOR) ? call->trans_a : call->trans_b;
    double tiny_below = !watches_tiny_entries(recipe) ? 0
                        : integer                     ? ldexp(1, TINY_DIGIT)
                                                      : numerics.tiny_below;
    int partner_bits = recipe->integers & ~operand ? GT_DIGIT_BITS - 1 : GT_TOP + 1;
    return (gt_cut){
        .factor = is_a ? job->problem.a : job->problem.b,
        .element = element,
        .doubled = element.is_complex && !is_a,
        .conjugate = element.is_complex && op == GT_OP_C,
        .k = job->problem.k << element.is_complex,
        .count = is_a ? recipe->a_slices : recipe->b_slices,
        .integer = integer,
        .scaled = recipe->scaled,
        .dropped = numerics.dropped,
        .flush = numerics.flush,
        .lift = ldexp(1, lift_bits(recipe, operand)),
        .tiny_below = tiny_below,
        .tiny_reach = ldexp(tiny_below, partner_bits),
    };
}

gt_general_problem gt_general_problem_of(const gt_job *job, gt_numerics numerics) {
    const gt_call *call = job->call;
    return (gt_general_problem){
        .shape = job->problem,
        .a = cut_of(job, numerics, GT_INTEGERS_A),
        .b = cut_of(job, numerics, GT_INTEGERS_B),
        .alpha = {creal(call->alpha), cimag(call->alpha)},
        .beta = {creal(call->beta), cimag(call->beta)},
        .guarded = job->recipe.guarded,
    };
}

static double weight_of(const gt_recipe *recipe, gt_pair pair) {
    return ldexp(
        1, -lift_bits(recipe, GT_INTEGERS_A) * pair.a - lift_bits(recipe, GT_INTEGERS_B) * pair.b);
}

static int64_t exact_terms(bool is_int32) { return is_int32 ? GT_INT32_TERMS : GT_FP32_TERMS; }

bool gt_needs_joining(const gt_job *job, int64_t k, bool is_int32) {
    return gt_is_exact(job) && (job->recipe.count > 1 || k > exact_terms(is_int32));
}

// Products of one weight share the library's sum for as long as it stays exact.
static bool sum_exactly(const gt_recipe *recipe, const gt_summer *s, gt_sums *sums) {
    int64_t most = exact_terms(sums->is_int32), terms = 0;
    for (const gt_pair *pair = recipe->pairs; pair < recipe->pairs + recipe->count; pair++) {
        for (int64_t first = 0; first < s->k; first += most) {
            int64_t k = s->k - first < most ? s->k - first : most;
            if (terms && (terms + k > most || weight_of(recipe, *pair) != sums->weight)) {
                if (!s->join(s->state, sums)) return false;
                sums->has_joined = true;
                terms = 0;
            }
            if (!s->multiply(s->state, *pair, first, k, 1, terms > 0)) return false;
            sums->weight = weight_of(recipe, *pair);
            terms += k;
        }
    }
    return true;
}

bool gt_sum_pairs(const gt_job *job, const gt_summer *s, gt_sums *sums) {
    const gt_recipe *recipe = &job->recipe;
    sums->has_joined = false;
    sums->weight = 1;
    if (gt_is_exact(job)) return sum_exactly(recipe, s, sums);
    // Only the leading product is cut into chunks: the drift of the others is far smaller.
    for (int i = 0; i < recipe->count; i++) {
        gt_pair pair = recipe->pairs[i];
        bool chunked = recipe->accumulate == GT_ACCUMULATE_CHUNKED && !pair.a && !pair.b;
        int64_t most = chunked ? s->chunk : s->k;
        for (int64_t first = 0; first < s->k; first += most) {
            int64_t k = s->k - first < most ? s->k - first : most;
            if (!s->multiply(s->state, pair, first, k, weight_of(recipe, pair), i || first))
                return false;
        }
    }
    return true;
}
