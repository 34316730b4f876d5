// The device language, as far as the project's kernels use it, for a host C++ compiler.
#pragma once

#include "code_object.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))

// All of a block's fibers run on one thread. Thread-local storage also gathers the module's shared
// arrays in one segment, which the runtime can poison between blocks.
#define __shared__ thread_local

extern "C" {
StandinContext standin_context;
}

static const StandinIndex &threadIdx = standin_context.thread;
static const StandinIndex &blockIdx = standin_context.block;
static const StandinIndex &blockDim = standin_context.block_size;
static const StandinIndex &gridDim = standin_context.grid_size;

static inline void __syncthreads() { standin_context.barrier(0); }
static inline int __syncthreads_or(int vote) { return standin_context.barrier(vote); }

// Fibers switch only at barriers and MFMAs, so plain updates are atomic.
template <class T>
static inline T standin_exchange(T *address, T value) {
    T old = *address;
    *address = value;
    return old;
}

static inline unsigned atomicMax(unsigned *at, unsigned x) {
    return standin_exchange(at, *at > x ? *at : x);
}
static inline unsigned long long atomicMax(unsigned long long *at, unsigned long long x) {
    return standin_exchange(at, *at > x ? *at : x);
}
static inline unsigned atomicOr(unsigned *at, unsigned x) { return standin_exchange(at, *at | x); }
static inline unsigned atomicAdd(unsigned *at, unsigned x) { return standin_exchange(at, *at + x); }
static inline unsigned long long atomicAdd(unsigned long long *at, unsigned long long x) {
    return standin_exchange(at, *at + x);
}

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static inline double fabs(double x) { return __builtin_fabs(x); }
static inline double fmax(double x, double y) { return __builtin_fmax(x, y); }
static inline float fabsf(float x) { return __builtin_fabsf(x); }
static inline float expf(float x) { return __builtin_expf(x); }
static inline double rint(double x) { return __builtin_rint(x); }
static inline double exp(double x) { return __builtin_exp(x); }
static inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }

#include "mfma.hpp"

static inline void *standin_shared_anchor() {
    __shared__ char anchor;
    return &anchor;
}

template <auto kernel, class Argument>
static constexpr StandinKernel standin_describe(void (*)(Argument)) {
    auto run = [](const void *argument) { kernel(*static_cast<const Argument *>(argument)); };
    return {run, sizeof(Argument), standin_shared_anchor};
}
