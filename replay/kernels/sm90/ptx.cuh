// The instructions of sm_90a that Hopper's kernels use.
#pragma once
#include "../nvidia/ptx.cuh"
#include "arguments.h"

GT_INLINE unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// Each kernel may start before the one ahead of it in the stream has ended, which hides the launch.
// It must not touch global memory until it has waited for that one.
GT_INLINE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }
GT_INLINE void await_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

struct Cluster {
    unsigned rank, size, index, count;
};

GT_INLINE Cluster this_cluster() {
    Cluster cluster;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(cluster.rank));
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster.size));
    asm("mov.u32 %0, %%clusterid.x;" : "=r"(cluster.index));
    asm("mov.u32 %0, %%nclusterid.x;" : "=r"(cluster.count));
    return cluster;
}

GT_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
GT_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// An arrival that publishes nothing, and so does not wait for the thread's stores.
GT_INLINE void cluster_arrive_relaxed() {
    asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

// The same place in the shared memory of another block of the cluster.
GT_INLINE unsigned in_block(unsigned address, unsigned rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

GT_INLINE uint4 load_from_block(const void *pointer, unsigned rank) {
    uint4 x;
    asm volatile("ld.shared::cluster.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                 : "r"(in_block(shared_address(pointer), rank))
                 : "memory");
    return x;
}

GT_INLINE void barrier_init(unsigned barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

GT_INLINE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::
                     : "memory");
}

GT_INLINE void barrier_arrive(unsigned barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

GT_INLINE void barrier_arrive_in(unsigned barrier, unsigned rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank))
                 : "memory");
}

GT_INLINE void barrier_expect(unsigned barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

GT_INLINE void barrier_wait(unsigned barrier, int phase) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(barrier),
        "r"(phase)
        : "memory");
}

GT_INLINE void bulk_copy(unsigned to, const void *from, int bytes, unsigned barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"(from), "r"(bytes), "r"(barrier)
        : "memory");
}

// To the same place, and the same barrier, in both blocks of a pair.
GT_INLINE void bulk_copy_to_pair(unsigned to, const void *from, int bytes, unsigned barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1], %2, [%3], %4;" ::"r"(to),
        "l"(from), "r"(bytes), "r"(barrier), "h"((unsigned short)3)
        : "memory");
}

// One thread's share of a warpgroup's 64×128 sums.
typedef float Fragment[64];

// Shows the compiler that all lanes have one value, which it then keeps in the warp's own
// registers. Products take their operands' places from there, and would else wait for each to be
// moved.
GT_INLINE unsigned uniform(unsigned x) { return __shfl_sync(~0u, x, 0); }

// A place in shared memory as the matrix unit takes it. There lie rows of 128 bytes, swizzled, in
// groups of eight that are 1024 bytes apart.
struct Operand {
    unsigned low;

    GT_INLINE static Operand at(unsigned address) {
        return {uniform((address & 0x3ffff) >> 4 | 1 << 16)};
    }
    GT_INLINE Operand operator+(unsigned bytes) const { return {low + bytes / 16}; }
    GT_INLINE unsigned long long descriptor() const { return low | 64ull << 32 | 1ull << 62; }
};

// Operands of an `asm`, which `as` gives their constraint.
#define EIGHT(as, d, i)                                                                           \
    as(d[i]), as(d[i + 1]), as(d[i + 2]), as(d[i + 3]), as(d[i + 4]), as(d[i + 5]), as(d[i + 6]), \
        as(d[i + 7])
#define SIXTY_FOUR(as, d, i)                                                          \
    EIGHT(as, d, i), EIGHT(as, d, i + 8), EIGHT(as, d, i + 16), EIGHT(as, d, i + 24), \
        EIGHT(as, d, i + 32), EIGHT(as, d, i + 40), EIGHT(as, d, i + 48), EIGHT(as, d, i + 56)
#define REGISTERS(d) SIXTY_FOUR("+f", d, 0)
#define WIDE_REGISTERS(d) SIXTY_FOUR("+r", d, 0), SIXTY_FOUR("+r", d, 64)

// Starts d = a·b, or d += a·b, over one step of k.
GT_INLINE void multiply(Fragment &d, Operand a, Operand b, bool add) {
#pragma unroll
    for (int k = 0; k < GT_TILE; k += 16) {
        asm volatile(
            "{ .reg .pred add; setp.ne.b32 add, %66, 0;\n"
            "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
            "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, "
            "%18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, "
            "%34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, "
            "%50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
            "}, %64, %65, add, 1, 1, 0, 0; }"
            : REGISTERS(d)
            : "l"((a + 2 * k).descriptor()), "l"((b + 2 * k).descriptor()), "r"(int(add || k)));
    }
}

#define WIDE_OPERANDS                                                                       \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
    "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, " \
    "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
    "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, " \
    "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, " \
    "%87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, "   \
    "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, "  \
    "%117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127 "

// The same for two tiles of B that lie one after the other.
GT_INLINE void multiply(Fragment &left, Fragment &right, Operand a, Operand b, bool add) {
#pragma unroll
    for (int k = 0; k < GT_TILE; k += 16) {
        asm volatile(
            "{ .reg .pred add; setp.ne.b32 add, %130, 0;\n"
            "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {" WIDE_OPERANDS
            "}, %128, %129, add, 1, 1, 0, 0; }"
            : REGISTERS(left), REGISTERS(right)
            : "l"((a + 2 * k).descriptor()), "l"((b + 2 * k).descriptor()), "r"(int(add || k)));
    }
}

// One thread's share of a warpgroup's 64×256 sums of int8 products.
typedef int WideFragment[128];

// As `multiply`, over 128 bytes of each line.
GT_INLINE void multiply_bytes(WideFragment &d, Operand a, Operand b, bool add) {
#pragma unroll
    for (int k = 0; k < 128; k += 32) {
        asm volatile(
            "{ .reg .pred add; setp.ne.b32 add, %130, 0;\n"
            "wgmma.mma_async.sync.aligned.m64n256k32.s32.s8.s8 {" WIDE_OPERANDS
            "}, %128, %129, add; }"
            : WIDE_REGISTERS(d)
            : "l"((a + k).descriptor()), "l"((b + k).descriptor()), "r"(int(add || k)));
    }
}

// Waits for all such products.
GT_INLINE void await_bytes(WideFragment &d) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" : WIDE_REGISTERS(d)::"memory");
}

GT_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
GT_INLINE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most PENDING groups of products are running.
template <int PENDING>
GT_INLINE void await() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The same, with `d` named so that it is not read earlier.
template <int PENDING>
GT_INLINE void await(Fragment &d) {
    asm volatile("wgmma.wait_group.sync.aligned %64;" : REGISTERS(d) : "n"(PENDING) : "memory");
}
