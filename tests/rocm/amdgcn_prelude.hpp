// What hipRTC declares for a kernel, in clang's own terms, so that no ROCm headers are needed.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define LAUNCH_BOUNDS(threads, waves, ...) \
    __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) LAUNCH_BOUNDS(__VA_ARGS__, 1, )

struct Index {
    unsigned x;
};
#define threadIdx (Index{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (Index{__builtin_amdgcn_workgroup_id_x()})
#define gridDim (Index{__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x()})

__device__ inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
__device__ inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__device__ inline float expf(float x) { return __builtin_expf(x); }
// The real one is in ROCm's device library, and this is only compiled.
__device__ inline double exp(double x) { return __builtin_expf(x); }
__device__ inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
__device__ inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
__device__ inline double fabs(double x) { return __builtin_fabs(x); }
__device__ inline double fmax(double x, double y) { return __builtin_fmax(x, y); }
__device__ inline double rint(double x) { return __builtin_rint(x); }
__device__ inline int __popc(unsigned x) { return __builtin_popcount(x); }

template <typename T>
__device__ T atomicAdd(T *at, T x) {
    return __atomic_fetch_add(at, x, __ATOMIC_RELAXED);
}
template <typename T>
__device__ T atomicOr(T *at, T x) {
    return __atomic_fetch_or(at, x, __ATOMIC_RELAXED);
}
template <typename T>
__device__ T atomicMax(T *at, T x) {
    return __atomic_fetch_max(at, x, __ATOMIC_RELAXED);
}

__device__ inline void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__device__ inline int __syncthreads_or(int vote) {
    __shared__ int any;
    any = 0;
    __syncthreads();
    if (vote) any = 1;
    __syncthreads();
    return any;
}
