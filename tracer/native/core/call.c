#include "call.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "numbers.h"

gt_op gt_fortran_op(char letter) {
    switch (letter | ('a' - 'A')) {
        case 'n':
            return GT_OP_N;
        case 't':
            return GT_OP_T;
        case 'c':
            return GT_OP_C;
        default:
            return GT_OP_INVALID;
    }
}

gt_op gt_cblas_op(int code) {
    return code >= GT_CBLAS_N && code - GT_CBLAS_N < GT_OP_INVALID ? code - GT_CBLAS_N
                                                                   : GT_OP_INVALID;
}

gt_fill gt_fortran_fill(char letter) {
    letter |= 'a' - 'A';
    return letter == 'u' ? GT_FILL_UPPER : letter == 'l' ? GT_FILL_LOWER : GT_FILL_INVALID;
}

gt_fill gt_cblas_fill(int code) {
    enum { UPPER = 121, LOWER = 122 };
    return code == UPPER ? GT_FILL_UPPER : code == LOWER ? GT_FILL_LOWER : GT_FILL_INVALID;
}

gt_side gt_fortran_side(char letter) {
    letter |= 'a' - 'A';
    return letter == 'l' ? GT_SIDE_LEFT : letter == 'r' ? GT_SIDE_RIGHT : GT_SIDE_NONE;
}

gt_side gt_cblas_side(int code) {
    enum { LEFT = 141, RIGHT = 142 };
    return code == LEFT ? GT_SIDE_LEFT : code == RIGHT ? GT_SIDE_RIGHT : GT_SIDE_NONE;
}

int gt_fortran_diagonal(char letter) {
    letter |= 'a' - 'A';
    return letter == 'n' ? 0 : letter == 'u' ? 1 : GT_DIAGONAL_INVALID;
}

int gt_cblas_diagonal(int code) {
    enum { STORED = 131, UNIT = 132 };
    return code == STORED ? 0 : code == UNIT ? 1 : GT_DIAGONAL_INVALID;
}

size_t gt_dtype_size(gt_dtype dtype) {
    static const size_t sizes[] = {
        [GT_DTYPE_FP16] = 2, [GT_DTYPE_BF16] = 2,      [GT_DTYPE_FP32] = 4,
        [GT_DTYPE_FP64] = 8, [GT_DTYPE_COMPLEX64] = 8, [GT_DTYPE_COMPLEX128] = 16,
        [GT_DTYPE_INT8] = 1, [GT_DTYPE_INT32] = 4,
    };
    return sizes[dtype];
}

static bool is_complex(gt_dtype dtype) {
    return dtype == GT_DTYPE_COMPLEX64 || dtype == GT_DTYPE_COMPLEX128;
}

// A rank update has one transpose for both factors, and of complex matrices only one kind of it.
static void set_second_factor(gt_call *call) {
    gt_operation operation = call->entry->operation;
    gt_op transpose = gt_is_hermitian(operation) ? GT_OP_C : GT_OP_T;
    if (operation == GT_OPERATION_SYRK || operation == GT_OPERATION_HERK) call->b = call->a;
    call->trans_b = call->trans_a == GT_OP_N ? transpose : GT_OP_N;
    if (call->trans_a != GT_OP_N && call->trans_a != transpose && is_complex(call->entry->dtype))
        call->trans_a = GT_OP_INVALID;
}

// Gives every call the operands and the shape of a general one.
static void generalise(gt_call *call) {
    const gt_entry *entry = call->entry;
    if (!entry->has_types) call->a.type = call->b.type = call->c.type = call->d.type = entry->dtype;
    if (call->fill) call->m = call->n;
    if (entry->symmetric) set_second_factor(call);
    if (gt_has_side(entry->operation)) call->k = call->side == GT_SIDE_RIGHT ? call->n : call->m;
    if (gt_is_triangular(entry->operation)) call->c = entry->has_d ? call->d : call->b;
    gt_operand *given[] = {&call->a, &call->b, &call->c};
    for (int i = 0; i < 3 && !entry->indirect; i++) {
        gt_operand *x = given[i];
        if (x->data) x->data = (char *)x->data + x->offset * (int64_t)gt_dtype_size(x->type);
    }
    if (!entry->has_d) call->d = call->c;
    call->opaque |= call->groups != 1;
}

static void set_compute_type(gt_call *call) {
    const gt_entry *entry = call->entry;
    const gt_vendor *vendor = &gt_vendors[entry->backend];
    call->compute_type = entry->dtype;
    if (!entry->dtype && !(call->opaque && !entry->lt)) {
        const gt_type_code *compute = gt_find_type(
            entry->lt ? vendor->lt.compute_types : vendor->compute_types, call->compute_code);
        call->reduced_math = compute->reduced;
        // cuBLAS names only the precision of a complex call's arithmetic.
        bool is_half_of_it = 2 * gt_dtype_size(compute->dtype) == gt_dtype_size(call->d.type);
        call->compute_type =
            is_complex(call->d.type) && is_half_of_it ? call->d.type : compute->dtype;
    }
    if (!entry->lt) call->scalar_type = call->compute_type;
}

// Returns whether the leading dimension is legal.
static bool set_extents(const gt_call *call, gt_operand *x, gt_op op, int64_t rows, int64_t cols) {
    gt_backend backend = call->entry->backend;
    x->by_rows = (call->layout == GT_ROW_MAJOR) != (op != GT_OP_N);
    x->lines = x->by_rows ? rows : cols;
    x->run = x->by_rows ? cols : rows;
    x->members = x->stride || call->entry->indirect ? call->batch : 1;
    return x->ld >= x->run && x->ld >= (backend == GT_BACKEND_CPU ? 1 : gt_vendors[backend].min_ld);
}

static bool has_legal_side(const gt_call *call) {
    if (!gt_has_side(call->entry->operation)) return true;
    bool in_place = gt_is_triangular(call->entry->operation) && call->b.data == call->d.data;
    return call->side && call->a_fill != GT_FILL_INVALID &&
           call->unit_diagonal != GT_DIAGONAL_INVALID && (!in_place || call->b.ld == call->d.ld);
}

static bool set_shapes(gt_call *call) {
    bool right = call->side == GT_SIDE_RIGHT, legal = has_legal_side(call);
    legal &= set_extents(call, &call->a, call->trans_a, right ? call->k : call->m, call->k);
    legal &= set_extents(call, &call->b, call->trans_b, right ? call->m : call->k, call->n);
    legal &= set_extents(call, &call->c, GT_OP_N, call->m, call->n);
    legal &= set_extents(call, &call->d, GT_OP_N, call->m, call->n);
    set_extents(call, &call->bias, GT_OP_N, call->m, 1);
    return legal && call->fill != GT_FILL_INVALID &&
           (call->layout == GT_ROW_MAJOR || call->layout == GT_COLUMN_MAJOR) &&
           call->trans_a != GT_OP_INVALID && call->trans_b != GT_OP_INVALID && call->m >= 0 &&
           call->n >= 0 && call->k >= 0 && call->batch >= 0 &&
           (call->c.data != call->d.data ||
            (call->c.ld == call->d.ld && call->c.stride == call->d.stride));
}

static bool read_scalar(const gt_call *call, const void *at, bool is_real, double complex *value) {
    char bytes[sizeof *value] = {0};  // so that a real scalar is followed by a zero
    gt_dtype type = gt_real_type(call->scalar_type);
    size_t size = gt_dtype_size(is_real ? type : call->scalar_type);
    if (!call->queue.device_scalars) {
        memcpy(bytes, at, size);
    } else if (call->queue.capturing || !gt_gpu_read(&call->queue, bytes, at, size)) {
        return false;
    }
    // A type that we do not know, or one that no library takes for its scalars.
    if (type == GT_DTYPE_UNKNOWN || type == GT_DTYPE_BF16 || type == GT_DTYPE_INT8) return false;
    // glibc has CMPLX only for gcc, and a sum with a multiple of I would spread a NaN.
    double parts[] = {gt_number_at(type, bytes, 0), gt_number_at(type, bytes, 1)};
    memcpy(value, parts, sizeof parts);
    return true;
}

static bool read_scalars(gt_call *call) {
    gt_operation operation = call->entry->operation;
    bool real_alpha = operation == GT_OPERATION_HERK;
    bool real_beta = real_alpha || operation == GT_OPERATION_HER2K;
    if (gt_is_triangular(operation)) call->beta = 0;
    return read_scalar(call, call->alpha_at, real_alpha, &call->alpha) &&
           (!call->beta_at || read_scalar(call, call->beta_at, real_beta, &call->beta));
}

// Marks the operands that are touched. Returns false if one of those is null.
static bool set_uses(gt_call *call) {
    bool writes = call->m && call->n && call->batch;
    bool multiplies = writes && call->k && call->alpha != 0;
    bool reads_c = writes && call->beta != 0;
    if ((multiplies && !(call->a.data && call->b.data)) || (reads_c && !call->c.data) ||
        (writes && !call->d.data)) {
        return false;
    }
    call->a.used = call->b.used = multiplies;
    call->c.used = reads_c;
    call->d.used = writes;
    call->bias.used = writes && call->bias.data;
    return true;
}

bool gt_call_is_query(const gt_call *call) {
    if (call->entry->lt || call->entry->backend == GT_BACKEND_CPU || !call->valid) return false;
    const gt_blas *blas = gt_blas_of(call->entry->backend, call->real);
    if (call->flags & gt_vendors[call->entry->backend].query_flags) return true;
    return blas && blas->is_size_query && blas->is_size_query(call->handle);
}

void gt_call_outline(gt_call *call) {
    call->alpha = call->beta = NAN;
    if (!call->entry->lt) generalise(call);
    set_compute_type(call);
    call->valid = (call->opaque || set_shapes(call)) &&
                  (call->entry->backend == GT_BACKEND_CPU || call->handle);
}

bool gt_call_fill_in(gt_call *call) {
    gt_backend backend = call->entry->backend;
    if (!call->valid) return true;
    if (call->entry->lt) {
        if (!gt_queue_of_stream(gt_gpu_of(backend, call->real), call->stream, &call->queue))
            return true;
        call->queue.device_scalars = call->device_scalars;
    } else if (backend != GT_BACKEND_CPU) {
        const gt_blas *blas = gt_blas_of(backend, call->real);
        if (gt_call_is_query(call)) return false;
        if (!gt_queue_of_handle(gt_gpu_of(backend, call->real), blas, call->handle, &call->queue))
            return true;
        call->reduced_math |= call->queue.reduced_math;
    }
    if (call->opaque) return true;
    if (!call->k && backend == GT_BACKEND_ROCM) {
        static const double complex zero;  // rocBLAS does not read alpha then, and it may be null
        if (!call->alpha_at && !call->queue.device_scalars) call->alpha_at = &zero;
    }
    call->valid = call->alpha_at && (call->beta_at || gt_is_triangular(call->entry->operation));
    if (!call->valid || !read_scalars(call) || call->queue.capturing) return true;
    call->accessible = call->valid = set_uses(call);
    return true;
}

bool gt_call_glance(gt_call *call) {
    gt_backend backend = call->entry->backend;
    const gt_gpu *gpu = gt_gpu_of(backend, call->real);
    gt_queue *queue = &call->queue;
    queue->device_scalars = call->device_scalars;
    if (!gpu || !(queue->context = gt_gpu_context(gpu))) return false;
    if (!call->entry->lt && !gt_read_modes(gt_blas_of(backend, call->real), call->handle, queue))
        return false;
    call->reduced_math |= queue->reduced_math;
    return call->alpha_at && (call->beta_at || gt_is_triangular(call->entry->operation)) &&
           (queue->device_scalars || read_scalars(call));
}

bool gt_call_complete(gt_call *call) {
    gt_call_outline(call);
    return gt_call_fill_in(call);
}

bool gt_call_open_captured(gt_call *call) {
    return call->accessible =
               call->valid && !call->opaque && !call->queue.device_scalars && set_uses(call);
}

bool gt_call_names_solution(const gt_call *call) {
    return call->solution && call->algorithm == gt_vendors[call->entry->backend].solution_algorithm;
}

bool gt_call_outputs_overlap(const gt_call *call) {
    const gt_operand *d = &call->d;
    if (call->entry->indirect) return false;  // the libraries forbid it, and we cannot see it
    int64_t span = (d->lines - 1) * d->ld + d->run;
    for (int64_t apart = 1; apart < call->batch; apart++) {
        int64_t distance = apart * llabs(d->stride);
        if (distance >= span) break;
        int64_t line = distance / d->ld, within = distance % d->ld;
        if (within < d->run || (line + 1 < d->lines && d->ld - within < d->run)) return true;
    }
    return false;
}
