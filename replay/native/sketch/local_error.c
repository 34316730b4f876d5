#include "local_error.h"

#include <math.h>

enum { OUTLIER = 6 };  // times the cells' root mean square

// Its 64 bits resolve the error of an fp64 call, and its range holds any double's square.
typedef struct {
    long double re, im;
} number;

typedef struct {
    long double error_squares, exact_squares, largest, relative;
    int nonzero;
} residuals;

gt_equation gt_equation_of(const gt_call *call) {
    gt_equation e = {.layout = gt_sketch_layout(call),
                     .alpha = call->alpha,
                     .beta = call->beta,
                     .operation = call->entry->operation,
                     .epilogue = call->epilogue,
                     .is_symmetric = call->entry->symmetric};
    for (int term = 0; term < GT_TERMS; term++) e.has_term[term] = gt_has_term(call, term);
    return e;
}

static number cell_of(const gt_equation *e, const gt_sketched *s, gt_term term, int cell) {
    gt_sum x = gt_load_sum(e->layout.sums, s->cells[term], cell);
    return (number){(long double)x.high[0] + x.low[0], (long double)x.high[1] + x.low[1]};
}

static number exact_cell(const gt_equation *e, const gt_sketched *s, int cell) {
    const double complex factors[] = {
        [GT_TERM_PRODUCT] = e->alpha,
        [GT_TERM_C] = e->beta,
        [GT_TERM_BIAS] = 1,
        [GT_TERM_SECOND] = e->operation == GT_OPERATION_HER2K ? conj(e->alpha) : e->alpha};
    number sum = {0, 0};
    for (int term = GT_TERM_PRODUCT; term < GT_TERMS; term++) {
        if (!e->has_term[term]) continue;
        number x = cell_of(e, s, term, cell);
        sum.re += creal(factors[term]) * x.re - cimag(factors[term]) * x.im;
        sum.im += creal(factors[term]) * x.im + cimag(factors[term]) * x.re;
    }
    long double x = sum.re;
    if (e->epilogue == GT_EPILOGUE_RELU) sum.re = x < 0 ? 0 : x;
    if (e->epilogue == GT_EPILOGUE_GELU)
        sum.re = x / (1 + expl(-sqrtl(8 / M_PIl) * (x + 0.044715L * x * x * x)));
    return sum;
}

static bool has_zeros_beside_triangle(const gt_equation *e) {
    return e->layout.side && !e->is_symmetric;
}

static residuals residuals_of(const gt_equation *e, const gt_sketched *s, int first, int end) {
    const gt_sketch_step *layout = &e->layout;
    residuals r = {0};
    for (int cell = first; cell < end; cell++) {
        if (layout->is_whole && has_zeros_beside_triangle(e) &&
            !gt_is_written(layout->side, cell % layout->rows, cell / layout->rows))
            continue;
        number found = cell_of(e, s, GT_TERM_D, cell), exact = exact_cell(e, s, cell);
        long double re = found.re - exact.re, im = found.im - exact.im, error = re * re + im * im;
        long double size = exact.re * exact.re + exact.im * exact.im;
        r.error_squares += error;
        r.exact_squares += size;
        if (error > r.largest) r.largest = error;
        if (size > 0) r.relative += sqrtl(error / size), r.nonzero++;
    }
    return r;
}

static void set_local_error(gt_sketch_record *record, const gt_equation *e, const gt_sketched *s) {
    const gt_sketch_step *layout = &e->layout;
    int cells = layout->rows * layout->columns;
    residuals entries = residuals_of(e, s, layout->is_whole ? 0 : cells, gt_cell_count(layout));
    // An activation or a triangle is not linear, and leaves only the samples to go by.
    bool by_cells = !layout->is_whole && !e->epilogue && !has_zeros_beside_triangle(e);
    residuals all = by_cells ? residuals_of(e, s, 0, cells) : entries;
    // D's norm is known exactly, and is the exact result's as long as the error is small.
    long double squares = (long double)record->norm * record->norm;
    if (!by_cells || all.error_squares > squares / 1e4) squares = all.exact_squares;
    record->rel_fro = squares > 0 ? sqrtl(all.error_squares / squares) : all.error_squares > 0;
    // A cell that stands out holds an error in few entries, which the samples may have missed.
    bool stands_out =
        all.largest > OUTLIER * OUTLIER * all.error_squares / cells || !entries.largest;
    record->max_abs = sqrtl(fmaxl(entries.largest, stands_out ? all.largest : 0));
    record->mean_rel = entries.nonzero ? entries.relative / entries.nonzero : record->rel_fro;
}

// The squares of fp64 data may overflow or vanish. The sketch's own norm estimates it then.
static double norm_of(const gt_equation *e, const gt_sketched *s) {
    long double squares = s->totals[GT_TERM_D][0].squares;
    if (isfinite(squares) && squares > 0x1p-900) return sqrtl(squares);
    squares = 0;
    for (int cell = 0; cell < e->layout.rows * e->layout.columns; cell++) {
        number x = cell_of(e, s, GT_TERM_D, cell);
        squares += x.re * x.re + x.im * x.im;
    }
    return sqrtl(squares);
}

static double largest_of(gt_totals totals) {
    union {
        uint64_t bits;
        double value;
    } number = {(uint64_t)totals.largest << 32};
    return number.value;
}

// Whether it is a solve whose exact solution has Inf or NaN, as with a zero on the diagonal.
static bool is_singular(const gt_equation *e, const gt_sketched *s) {
    return e->operation == GT_OPERATION_TRSM &&
           !isfinite(residuals_of(e, s, 0, gt_cell_count(&e->layout)).exact_squares);
}

gt_sketch_record gt_summarise(const gt_equation *e, const gt_sketched *s) {
    const gt_sketch_step *layout = &e->layout;
    gt_totals output = s->totals[GT_TERM_D][0];
    gt_sketch_record record = {
        .sketched = true,
        .norm = norm_of(e, s),
        .output_hash = output.hash,
        .non_finite = output.non_finite,
        .pattern = output.pattern,
        .cells = layout->rows * layout->columns,
        .samples = layout->is_whole ? 0 : GT_SAMPLES,
        .wide = layout->sums.wide,
        .is_complex = layout->sums.is_complex,
    };
    if (e->has_term[GT_TERM_PRODUCT]) {
        const gt_totals *factors = s->totals[GT_TERM_PRODUCT];
        record.a_norm = sqrt(factors[0].squares), record.a_largest = largest_of(factors[0]);
        record.b_norm = sqrt(factors[1].squares), record.b_largest = largest_of(factors[1]);
    }
    bool is_known = e->epilogue != GT_EPILOGUE_OTHER && !is_singular(e, s);
    for (int term = GT_TERM_PRODUCT; term < GT_TERMS; term++) {
        for (int factor = 0; e->has_term[term] && factor < 1 + gt_is_product(term); factor++) {
            gt_totals input = s->totals[term][factor];
            record.input_hash = gt_scramble(record.input_hash + input.hash + input.pattern);
            is_known &= !input.non_finite;
        }
    }
    if (is_known && !output.non_finite) {
        set_local_error(&record, e, s);
    } else {
        record.rel_fro = record.max_abs = record.mean_rel = is_known ? INFINITY : NAN;
    }
    return record;
}
