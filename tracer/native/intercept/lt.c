#include "lt.h"

#include <stdlib.h>

#include "core/map.h"
#include "core/symbols.h"

enum { COLUMN_ORDER = 0, ROW_ORDER = 1, FULL_FILL = 2, UNSET = -1 };
enum { PLAIN = 1, RELU = 2, BIAS = 4, GELU = 32 };  // both vendors' epilogue bits

typedef struct {
    gt_lt_getter *of_layout, *of_description;
} getters;

static const getters *getters_of(const gt_call *call, const gt_lt *lt) {
    static const getters watched = {gt_hipblaslt_attribute, gt_hipblaslt_attribute};
    static gt_map known;
    if (!*lt->layout_getter) return &watched;
    getters *found = gt_map_get(&known, (uintptr_t)call->real);
    if (!found && (found = malloc(sizeof *found))) {
        found->of_layout = gt_symbol_find(call->real, lt->layout_getter);
        found->of_description = gt_symbol_find(call->real, lt->description_getter);
        found = gt_map_add(&known, (uintptr_t)call->real, found);
    }
    return found && found->of_layout && found->of_description ? found : NULL;
}

// `value` is the default, for an attribute that this vendor or release does not have.
static int32_t get32(gt_lt_getter *getter, void *descriptor, int attribute, int32_t value) {
    if (attribute >= 0) getter(descriptor, attribute, &value, sizeof value, &(size_t){0});
    return value;
}

static int64_t get64(gt_lt_getter *getter, void *descriptor, int attribute, int64_t value) {
    if (attribute >= 0) getter(descriptor, attribute, &value, sizeof value, &(size_t){0});
    return value;
}

typedef struct {
    int64_t rows, cols;
    int order, batch;
    bool known;
} shape;

static shape read_layout(const gt_lt *lt, gt_lt_getter *get, gt_operand *x) {
    if (!x->layout) return (shape){.known = false};
    shape s = {
        .rows = get64(get, x->layout, lt->rows, UNSET),
        .cols = get64(get, x->layout, lt->cols, UNSET),
        .order = get32(get, x->layout, lt->order, COLUMN_ORDER),
        .batch = get32(get, x->layout, lt->batch, 1),
    };
    x->type = gt_find_type(lt->types, get32(get, x->layout, lt->type, UNSET))->dtype;
    x->ld = get64(get, x->layout, lt->ld, UNSET);
    x->stride = s.batch > 1 ? get64(get, x->layout, lt->stride, 0) : 0;
    s.known = x->type && s.rows >= 0 &&
              (s.order == COLUMN_ORDER || (s.order == ROW_ORDER && lt->has_row_order)) &&
              !get32(get, x->layout, lt->batch_mode, 0);
    return s;
}

// Whether op(X) is rows × cols. A matrix in the other order than D's is its transpose in D's.
static bool fit(shape x, gt_op *op, int64_t rows, int64_t cols, shape d) {
    bool turned = *op != GT_OP_N;
    if (!x.known || x.batch != d.batch || x.rows != (turned ? cols : rows) ||
        x.cols != (turned ? rows : cols))
        return false;
    if (x.order == d.order) return true;
    if (*op > GT_OP_T) return false;
    *op = turned ? GT_OP_N : GT_OP_T;
    return true;
}

static bool read_shapes(gt_call *call, const gt_lt *lt, gt_lt_getter *get) {
    bool may_omit_c = call->entry->backend == GT_BACKEND_CUDA;
    if (!call->c.layout && may_omit_c) call->c.layout = call->d.layout;
    shape a = read_layout(lt, get, &call->a), b = read_layout(lt, get, &call->b);
    shape d = read_layout(lt, get, &call->d), c = d;
    if (call->c.layout == call->d.layout) {
        call->c.type = call->d.type, call->c.ld = call->d.ld, call->c.stride = call->d.stride;
    } else {
        c = read_layout(lt, get, &call->c);
    }
    call->m = d.rows;
    call->n = d.cols;
    call->k = call->trans_a == GT_OP_N ? a.cols : a.rows;
    call->batch = d.batch;
    call->layout = d.order == ROW_ORDER ? GT_ROW_MAJOR : GT_COLUMN_MAJOR;
    gt_op of_c = GT_OP_N;
    return d.known && fit(a, &call->trans_a, call->m, call->k, d) &&
           fit(b, &call->trans_b, call->k, call->n, d) && fit(c, &of_c, call->m, call->n, d) &&
           of_c == GT_OP_N;
}

static gt_epilogue read_epilogue(gt_call *call, const gt_lt *lt, gt_lt_getter *get) {
    void *description = call->description;
    for (const int *extra = lt->extras; *extra >= 0; extra++) {
        if (get64(get, description, *extra, 0)) return GT_EPILOGUE_OTHER;
    }
    int code = get32(get, description, lt->epilogue, PLAIN), activation = code & ~BIAS;
    if (code != PLAIN && code != BIAS && activation != RELU && activation != GELU)
        return GT_EPILOGUE_OTHER;
    if (code & BIAS) {
        int type = get32(get, description, lt->bias_type, UNSET);
        gt_operand bias = {
            .data = (void *)get64(get, description, lt->bias, 0),
            .type = type == UNSET ? call->d.type : gt_find_type(lt->types, type)->dtype,
            .ld = call->m,
            .stride = call->batch > 1 ? get64(get, description, lt->bias_stride, 0) : 0,
        };
        // With integer or row-major outputs the vendors differ over what the bias is.
        bool is_integer = call->d.type == GT_DTYPE_INT8 || call->d.type == GT_DTYPE_INT32;
        if (!bias.data || !bias.type || is_integer || call->layout == GT_ROW_MAJOR)
            return GT_EPILOGUE_OTHER;
        call->bias = bias;
    }
    return activation == RELU   ? GT_EPILOGUE_RELU
           : activation == GELU ? GT_EPILOGUE_GELU
                                : GT_EPILOGUE_NONE;
}

// What hipBLASLt refuses although BLAS would not, and attributes whose meaning we do not know.
static bool is_doubtful_on_rocm(const gt_call *call) {
    const gt_operand *operands[] = {&call->a, &call->b, &call->c, &call->d};
    for (int i = 0; i < 4; i++) {
        if (operands[i]->stride < 0 || gt_hipblaslt_is_exotic(operands[i]->layout)) return true;
    }
    return !call->c.data || !call->alpha_at || gt_hipblaslt_is_exotic(call->description);
}

bool gt_lt_size(gt_call *call) {
    const gt_lt *lt = &gt_vendors[call->entry->backend].lt;
    const getters *found = getters_of(call, lt);
    void *a = call->a.layout, *d = call->d.layout;
    if (!found || !call->description || !a || !d) return false;
    gt_lt_getter *get = found->of_layout;
    call->a.type = gt_find_type(lt->types, get32(get, a, lt->type, UNSET))->dtype;
    call->m = get64(get, d, lt->rows, UNSET);
    call->n = get64(get, d, lt->cols, UNSET);
    // A is m × k or k × m, which spares asking the description.
    int64_t a_rows = get64(get, a, lt->rows, UNSET);
    call->k = a_rows == call->m ? get64(get, a, lt->cols, UNSET) : a_rows;
    call->batch = get32(get, d, lt->batch, 1);
    return call->a.type && call->m >= 0 && call->k >= 0;
}

void gt_lt_describe(gt_call *call) {
    const gt_vendor *vendor = &gt_vendors[call->entry->backend];
    const gt_lt *lt = &vendor->lt;
    const getters *found = getters_of(call, lt);
    void *description = call->description;
    call->opaque = true;
    call->compute_code = UNSET;
    if (!found || !description) return;
    gt_lt_getter *get = found->of_description;
    call->compute_code = get32(get, description, lt->compute_type, UNSET);
    call->scalar_type =
        gt_find_type(lt->types, get32(get, description, lt->scale_type, UNSET))->dtype;
    call->trans_a =
        gt_vendor_op(vendor, get32(get, description, lt->trans_a, vendor->ops[GT_OP_N]));
    call->trans_b =
        gt_vendor_op(vendor, get32(get, description, lt->trans_b, vendor->ops[GT_OP_N]));
    int pointer_mode = get32(get, description, lt->pointer_mode, GT_POINTER_MODE_HOST);
    call->device_scalars = pointer_mode == GT_POINTER_MODE_DEVICE && lt->has_device_scalars;
    call->opaque = !read_shapes(call, lt, found->of_layout) || !call->scalar_type ||
                   (pointer_mode != GT_POINTER_MODE_HOST && !call->device_scalars) ||
                   get32(get, description, lt->fill, FULL_FILL) != FULL_FILL ||
                   (vendor->backend == GT_BACKEND_ROCM && is_doubtful_on_rocm(call));
    if (!call->opaque) call->epilogue = read_epilogue(call, lt, get);
}
