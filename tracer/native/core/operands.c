#include "operands.h"

#include <stdlib.h>
#include <string.h>

#include "numbers.h"

static int64_t count(const gt_operand *x) { return x->members * x->lines * x->run; }

int64_t gt_operand_bytes(const gt_operand *x) { return count(x) * gt_dtype_size(x->type); }

static bool read_bytes(const gt_queue *queue, void *to, const void *from, size_t size) {
    return queue->gpu ? gt_gpu_read(queue, to, from, size) : memcpy(to, from, size) != NULL;
}

gt_located gt_operand_locate(const gt_call *call, const gt_operand *operand, bool may_wait) {
    gt_located found = {.x = *operand};
    if (!call->entry->indirect) return found;
    int64_t element = gt_dtype_size(operand->type), batch = operand->members;
    found.x.data = NULL;
    found.x.stride = 1;  // any but 0, which would mean one matrix for all
    if (!operand->used || !element || (call->queue.gpu && !may_wait)) return found;
    char **members = malloc(batch * sizeof *members);
    if (!members || !read_bytes(&call->queue, members, operand->data, batch * sizeof *members)) {
        free(members);
        return found;
    }
    int64_t step = batch > 1 ? members[1] - members[0] : 0;
    bool even = step % element == 0;
    for (int64_t i = 0; i < batch; i++) {
        members[i] += operand->offset * element;
        even &= members[i] - members[0] == i * step;
    }
    if (!even) {
        found.members = members;
        return found;
    }
    found.x.data = members[0];
    found.x.stride = step / element;
    found.x.members = step ? batch : 1;
    free(members);
    return found;
}

static bool is_packed(const gt_operand *x) {
    return (x->lines == 1 || x->ld == x->run) &&
           (x->members == 1 || x->stride == x->lines * x->run);
}

static void gather(char *to, const char *from, const gt_operand *x) {
    int64_t element = gt_dtype_size(x->type);
    for (int64_t member = 0; member < x->members; member++) {
        for (int64_t line = 0; line < x->lines; line++, to += x->run * element) {
            memcpy(to, from + (member * x->stride + line * x->ld) * element, x->run * element);
        }
    }
}

// One copy of a member's whole span beats many small ones, unless it is mostly padding. Members
// are copied together only if they leave no gap, which might lie between two allocations.
static bool download(const gt_queue *queue, char *to, const gt_operand *x) {
    if (is_packed(x)) return gt_gpu_read(queue, to, x->data, gt_operand_bytes(x));
    int64_t element = gt_dtype_size(x->type), one = (x->lines - 1) * x->ld + x->run;
    int64_t span = (x->members - 1) * x->stride + one;
    if (x->stride >= 0 && x->stride <= x->lines * x->ld && span <= 4 * count(x) + (1 << 18)) {
        char *copy = malloc(span * element);
        bool ok = copy && gt_gpu_read(queue, copy, x->data, span * element);
        if (ok) gather(to, copy, x);
        free(copy);
        if (ok) return true;
    }
    bool by_member = x->members > 1;
    gt_operand part = *x;
    part.members = 1, part.stride = 0, part.lines = by_member ? x->lines : 1;
    for (int64_t i = 0; i < (by_member ? x->members : x->lines); i++) {
        part.data = (char *)x->data + i * (by_member ? x->stride : x->ld) * element;
        if (!download(queue, to + i * gt_operand_bytes(&part), &part)) return false;
    }
    return true;
}

static bool copy_out(const gt_queue *queue, char *to, const gt_operand *x) {
    if (queue->gpu) return download(queue, to, x);
    gather(to, x->data, x);
    return true;
}

// Whether a triangle's lines run from their start to the diagonal, and not from there to their end.
static bool ends_at_diagonal(const gt_call *call, gt_fill fill) {
    return (fill == GT_FILL_UPPER) != (call->layout == GT_ROW_MAJOR);
}

// The operations that need these two have only floats and doubles.
static void set_one(char *to, gt_dtype type) {
    memset(to, 0, gt_dtype_size(type));
    if (gt_real_type(type) == GT_DTYPE_FP32) {
        *(float *)to = 1;
    } else {
        *(double *)to = 1;
    }
}

static void conjugate(char *number, gt_dtype type) {
    if (type == GT_DTYPE_COMPLEX64) {
        ((float *)number)[1] = -((float *)number)[1];
    } else {
        ((double *)number)[1] = -((double *)number)[1];
    }
}

static void complete_triangle(const gt_call *call, char *values, const gt_operand *x,
                              gt_fill fill) {
    gt_operation operation = call->entry->operation;
    bool hermitian = gt_is_hermitian(operation), after = ends_at_diagonal(call, fill);
    bool mirrored = hermitian || call->entry->symmetric || operation == GT_OPERATION_SYMM;
    int64_t element = gt_dtype_size(x->type), n = x->run;
    for (int64_t member = 0; member < x->members; member++, values += n * n * element) {
        for (int64_t line = 0; line < n; line++) {
            for (int64_t i = after ? line + 1 : 0; i < (after ? n : line); i++) {
                char *to = values + (line * n + i) * element;
                mirrored ? memcpy(to, values + (i * n + line) * element, element)
                         : memset(to, 0, element);
                if (hermitian) conjugate(to, x->type);
            }
            char *diagonal = values + (line * n + line) * element;
            if (hermitian) memset(diagonal + element / 2, 0, element / 2);
            if (call->unit_diagonal) set_one(diagonal, x->type);
        }
    }
}

const char *gt_operand_pack(const gt_call *call, const gt_located *operand, gt_fill fill,
                            char **copy) {
    const gt_operand *x = &operand->x;
    *copy = NULL;
    if (x->data && !call->queue.gpu && fill == GT_FILL_FULL && is_packed(x)) return x->data;
    char *to = *copy = malloc(gt_operand_bytes(x));
    bool ok = to && (x->data ? copy_out(&call->queue, to, x) : operand->members != NULL);
    gt_operand member = *x;
    member.members = 1, member.stride = 0;
    for (int64_t i = 0; ok && operand->members && i < x->members; i++) {
        member.data = operand->members[i];
        ok = copy_out(&call->queue, to + i * gt_operand_bytes(&member), &member);
    }
    if (ok && fill != GT_FILL_FULL) complete_triangle(call, to, x, fill);
    return ok ? to : NULL;
}

static bool write_bytes(const gt_queue *queue, void *to, const void *from, size_t size) {
    if (!queue->gpu) return memcpy(to, from, size) != NULL;
    return gt_gpu_ok(queue->gpu, queue->gpu->copy_to_device(to, from, size, queue->stream));
}

// Line by line, as what lies between them may be another stream's or thread's.
static bool scatter(const gt_call *call, char *to, const gt_operand *x, gt_fill fill,
                    const char *from) {
    const gt_queue *queue = &call->queue;
    int64_t element = gt_dtype_size(x->type);
    if (fill == GT_FILL_FULL && x->ld == x->run) {
        return write_bytes(queue, to, from, x->lines * x->run * element);
    }
    for (int64_t line = 0; line < x->lines; line++) {
        int64_t start = 0, stop = x->run;
        if (fill != GT_FILL_FULL && ends_at_diagonal(call, fill)) stop = line + 1;
        if (fill != GT_FILL_FULL && !ends_at_diagonal(call, fill)) start = line;
        if (!write_bytes(queue, to + (line * x->ld + start) * element,
                         from + (line * x->run + start) * element, (stop - start) * element)) {
            return false;
        }
    }
    return true;
}

bool gt_operand_unpack(const gt_call *call, const gt_located *operand, gt_fill fill,
                       const char *from) {
    const gt_operand *x = &operand->x;
    const gt_gpu *gpu = call->queue.gpu;
    int64_t element = gt_dtype_size(x->type);
    bool ok = x->data || operand->members;
    for (int64_t i = 0; ok && i < x->members; i++) {
        char *to = x->data ? (char *)x->data + i * x->stride * element : operand->members[i];
        ok = scatter(call, to, x, fill, from + i * x->lines * x->run * element);
    }
    return ok && (!gpu || gt_gpu_ok(gpu, gpu->synchronize(call->queue.stream)));
}
