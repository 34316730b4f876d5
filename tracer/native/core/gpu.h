// The GPU functions that we call, found at run time from a vendor's table.
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "abi.h"

typedef struct {
    const char *name;
    size_t offset;  // in gt_gpu or gt_blas
    bool optional;
} gt_symbol;

typedef struct {
    int code;
    gt_dtype dtype;
    bool reduced;
} gt_type_code;

// See Lt in tracer/specs/vendors.py.
typedef struct {
    const char *layout_getter, *description_getter;
    int type, order, rows, cols, ld, batch, stride, batch_mode;
    int compute_type, scale_type, pointer_mode, trans_a, trans_b, fill, epilogue;
    int bias, bias_stride, bias_type;
    const int *extras, *known;  // end with -1; `known` has every attribute that its row names
    bool has_row_order, has_device_scalars;
    const gt_type_code *types, *compute_types;
} gt_lt;

// See Emulation in tracer/specs/vendors.py.
typedef struct {
    const char *variable;  // null for a type that is never emulated
    int math_mode_flag, compute_type;
} gt_emulation;

// See Vendor in tracer/specs/vendors.py. Lists end with a zeroed entry.
typedef struct {
    gt_backend backend;
    const char *runtime, *calls_itself, *anchor_symbol;
    const gt_symbol *blas, *device;
    const char *const *blas_libraries;
    int ops[3], fills[2], sides[2], diagonals[2];
    const gt_type_code *types, *compute_types;
    unsigned reduced_math_modes;  // one bit a mode
    gt_emulation emulation[GT_DTYPE_COUNT];
    int computes[GT_DTYPE_COUNT], tf32_compute, tf32_math_mode;
    int default_algorithm, solution_algorithm, query_flags, min_ld, internal_error, done_slowly;
    bool separate_d, rounds_to_tf32;
    gt_lt lt;
} gt_vendor;

extern const gt_vendor gt_vendors[];

// All return 0 for success. Those that a vendor lacks are null.
typedef struct {
    const gt_vendor *vendor;
    int (*create_handle)(void **handle);
    int (*get_stream)(void *handle, void **stream);
    int (*set_stream)(void *handle, void *stream);
    int (*get_pointer_mode)(void *handle, int *mode);
    int (*set_pointer_mode)(void *handle, int mode);
    int (*get_math_mode)(void *handle, int *mode);
    int (*set_math_mode)(void *handle, int mode);
    bool (*is_size_query)(void *handle);
    void *gemm_ex;  // the strided, batched form; its signature depends on `separate_d`
} gt_blas;

typedef struct {
    const gt_vendor *vendor;
    int (*get_device)(int *device);
    int (*context_id)(void *context, unsigned long long *id);
    int (*stream_id)(void *stream, unsigned long long *id);
    int (*peek_error)(void);
    int (*clear_error)(void);
    int (*error_name)(int status, const char **name);
    int (*allocate)(void **pointer, size_t bytes);
    int (*allocate_host)(void **pointer, size_t bytes, unsigned flags);  // which kernels can write
    int (*release)(void *pointer);
    int (*copy_to_host)(void *to, const void *from, size_t bytes, void *stream);
    int (*copy_to_device)(void *to, const void *from, size_t bytes, void *stream);
    int (*fill)(void *pointer, unsigned value, size_t words, void *stream);
    int (*synchronize)(void *stream);
    int (*is_capturing)(void *stream, int *status);
    int (*capture_info)(void *stream, int *status, uint64_t *id, void *, void *, void *);
    int (*exchange_capture_mode)(int *mode);
    int (*event_create)(void **event, unsigned flags);
    int (*event_record)(void *event, void *stream);
    int (*event_query)(void *event);
    int (*event_elapsed)(float *milliseconds, void *start, void *stop);
    int (*module_load)(void **module, const void *image);
    int (*module_function)(void **function, void *module, const char *name);
    int (*function_attribute)(void *function, int attribute, int value);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  void *stream, void **parameters, void **extra);
    int (*launch_with)(const void *configuration, void *function, void **parameters, void **extra);
} gt_gpu;

#define GT_FILL_INVALID ((gt_fill)GT_FILL_COUNT)
enum { GT_DIAGONAL_INVALID = 2 };  // beside 0 for a stored diagonal, and 1 for ones
enum { GT_POINTER_MODE_HOST = 0, GT_POINTER_MODE_DEVICE = 1 };

// Where a GPU call runs: the state of its handle and its thread.
typedef struct {
    const gt_gpu *gpu;
    const gt_blas *blas;  // null for a call to an Lt library
    void *stream;
    uint64_t context;
    int device, math_mode;
    bool device_scalars, capturing, reduced_math;
} gt_queue;

gt_op gt_vendor_op(const gt_vendor *vendor, int code);
gt_fill gt_vendor_fill(const gt_vendor *vendor, int code);
gt_side gt_vendor_side(const gt_vendor *vendor, int code);  // none, for a code that is invalid
int gt_vendor_diagonal(const gt_vendor *vendor, int code);
gt_dtype gt_vendor_type(const gt_vendor *vendor, int code);
int gt_vendor_type_code(const gt_vendor *vendor, gt_dtype dtype);

// The entry of a list for this code; its type is unknown if there is none.
const gt_type_code *gt_find_type(const gt_type_code *list, int code);

// Sets the members of `queue` that the handle's pointer mode and math mode give.
bool gt_read_modes(const gt_blas *blas, void *handle, gt_queue *queue);

// The functions that go with the BLAS that holds `function`, or null if one is missing.
const gt_gpu *gt_gpu_of(gt_backend backend, const void *function);
const gt_blas *gt_blas_of(gt_backend backend, const void *function);

// Whether `status` is success. If not, the program is kept from seeing it as its last error.
bool gt_gpu_ok(const gt_gpu *gpu, int status);

// Names the calling thread's context; 0 if it has none. No two contexts of a process get one
// name, so memory, modules and events may be used while the name that they were made under holds.
uint64_t gt_gpu_context(const gt_gpu *gpu);

// HIP has no context ids, so the interposer counts device resets here, and the executor follows.
extern _Atomic unsigned *gt_gpu_resets;

// Both leave `queue` alone if they fail.
bool gt_queue_of_stream(const gt_gpu *gpu, void *stream, gt_queue *queue);
bool gt_queue_of_handle(const gt_gpu *gpu, const gt_blas *blas, void *handle, gt_queue *queue);

// Copies to the host, after the work that is already on the stream.
bool gt_gpu_read(const gt_queue *queue, void *to, const void *from, size_t bytes);

// Waits for an event, but not past `deadline_ns`: it may be queued behind work that never ends.
bool gt_gpu_wait(const gt_gpu *gpu, void *event, int64_t deadline_ns);

// How long the end of the program may be held up for a figure from the device.
#define GT_EXIT_WAIT_NS 2000000000

// The monotonic clock, which all processes of a machine share.
int64_t gt_now_ns(void);
