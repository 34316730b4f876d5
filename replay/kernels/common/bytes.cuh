// Words of four bytes, as `residues` keeps them.
#pragma once
#include "residues.h"

GT_INLINE unsigned pack_bytes(unsigned a, unsigned b, unsigned c, unsigned d) {
#ifdef __CUDA_ARCH__
    return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
#else
    return a | b << 8 | c << 16 | d << 24;
#endif
}

GT_INLINE unsigned byte_of(unsigned word, int index) {
#ifdef __CUDA_ARCH__
    return __byte_perm(word, 0, 0x4440 + index);
#else
    return word >> 8 * index & 255;
#endif
}

// The word for four sums. If it `carries`, the bytes of the `earlier` word are added to them.
GT_INLINE unsigned reduce_four(const gt_modulus &p, int a, int b, int c, int d, bool carries,
                               const unsigned *earlier) {
    unsigned word = carries ? *earlier : 0;
    auto byte = [&](int sum, int index) {
        return gt_reduce(&p, sum + (carries ? gt_carried(&p, byte_of(word, index)) : p.sum_bias));
    };
    return pack_bytes(byte(a, 0), byte(b, 1), byte(c, 2), byte(d, 3));
}
