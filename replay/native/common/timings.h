// The times that a trial measured on this kind of GPU (replay/executor/trial). Each stands for the
// calls that are nearest to it in shape, and is kept as its ratio to the estimate for that shape.
#pragma once
#include "core/call.h"
#include "core/reader.h"
#include "replay_abi.h"

enum { GT_AXES = 5 };

typedef struct {
    float at[GT_AXES];
    float ratio;  // NaN if its class could not be timed
    bool loses;   // for the fused way: whether the library's was faster
} gt_timing;

// What the times of a series have in common. The last two are 0 for the vendor's own GEMM.
typedef struct {
    int way, type, format, is_residues;
} gt_series_key;

typedef struct {
    gt_series_key key;
    int64_t count;
    gt_timing *timings;
} gt_series;

typedef struct {
    int64_t count;  // 0 if the GPU was not timed
    gt_series *series;
} gt_timings;

typedef struct {
    float ratio;     // NaN if nothing like the call was timed, and 1 on a GPU that was not
    float distance;  // to the shape that was timed, in doublings
    bool loses;
} gt_nearest;

void gt_timings_read(gt_reader *in, gt_timings *timings);

// For a call that is made of so many products of slices.
gt_nearest gt_nearest_timing(const gt_timings *timings, gt_series_key key, const gt_call *call,
                             int products);
