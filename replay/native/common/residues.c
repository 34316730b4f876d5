#include "residues.h"

#include <pthread.h>

// Each row is pairwise coprime. The second is for complex calls: its moduli are odd, and have a
// root of -1.
static const int MODULI[2][GT_MAX_MODULI] = {
    {256, 255, 253, 251, 247, 241, 239, 233, 229, 227, 223, 217, 211, 199, 197, 193},
    {241, 233, 229, 221, 205, 197, 193, 181, 173, 157, 149, 137, 113, 109, 101, 97},
};

// The most with which a limb's sum over all those moduli stays exact.
static const int LIMB_BITS[2] = {42, 40};

// `auto` takes the fewest moduli that leave a line's norm this many more bits than the type has.
// Below this size in m, n or k it takes one more, as sums that short round less natively.
enum { SPARE_BITS = 2, LEAST_LEAN_SIZE = 3072 };

static gt_residue_system systems[2][GT_MAX_MODULI];

// The x with a·x = b, modulo p.
static int quotient(int b, int a, int p) {
    int x = 0;
    while (a * x % p != b % p) x++;
    return x;
}

static int root_of_minus_one(int p) {
    int j = 0;
    while ((j * j + 1) % p) j++;
    return j;
}

// Sets the weights of the bytes of `factor` times an entry, and a bias of at least `least` that
// takes the entry's own 2^63 away and adds `offset`.
static void set_powers(gt_modulus *m, int part, int factor, int least, int offset) {
    int p = -m->negated, power = factor;
    for (int byte = 0; byte < 8; byte++) {
        if (byte) power = power * 256 % p;
        m->powers[part][byte / 4] |= (unsigned)power << byte % 4 * 8;
    }
    m->biases[part] = (least / p + 2) * p - power * 128 % p + offset;
}

static gt_modulus modulus_of(int p, int is_complex) {
    int shift = ilogb(p - 1);
    gt_modulus m = {.negated = -p,
                    .inverse = nextafterf(1.0f / p, 1),
                    .reciprocal = ((1ull << (32 + shift)) + p - 1) / p,
                    .shift = shift,
                    .sum_bias = ((GT_RESIDUE_TERMS << 14) / p + 2) * p + GT_RESIDUE_OFFSET};
    set_powers(&m, 0, 1, 1 << 20, GT_RESIDUE_OFFSET);
    if (is_complex) set_powers(&m, 1, root_of_minus_one(p), 0, 0);
    return m;
}

// Cuts a number into limbs, each the nearest multiple of 2^lowest[limb] to what is left.
static void cut_limbs(__int128 x, const int *lowest, double *limbs) {
    for (int l = GT_LIMBS - 1; l >= 0; l--) {
        __int128 unit = (__int128)1 << lowest[l], taken = (x + unit / 2) & -unit;
        limbs[l] = taken;
        x -= taken;
    }
}

static void make_system(gt_residue_system *s, int is_complex, int count) {
    __int128 product = 1;
    for (int i = 0; i < count; i++) product *= MODULI[is_complex][i];
    s->product = product;
    s->moduli.count = count;
    int bits = ilogb(s->product) + 1, limb = LIMB_BITS[is_complex];
    int lowest[] = {0, fmax(0, bits - 2 * limb), fmax(0, bits - limb)};
    gt_remainders *r = &s->remainders;
    cut_limbs(product, lowest, r->product);
    r->inverse = 1 / s->product;
    r->carrier = ldexp(1.5, 52 + lowest[1]);
    for (int i = 0; i < count; i++) {
        int p = MODULI[is_complex][i];
        s->moduli.moduli[i] = modulus_of(p, is_complex);
        __int128 others = product / p;
        // The sum of a complex modulus's two planes is 2·re, and their difference is 2j·im.
        int factors[] = {1 + is_complex, is_complex ? 2 * root_of_minus_one(p) : 0};
        for (int part = 0; part <= is_complex; part++) {
            int x = quotient(1, others % p * factors[part], p);
            cut_limbs(others * (2 * x > p ? x - p : x), lowest, r->weights[i][part]);
        }
    }
}

static void make_systems(void) {
    for (int i = 0; i < 2 * GT_MAX_MODULI; i++)
        make_system(&systems[i % 2][i / 2], i % 2, i / 2 + 1);
}

static int digits_of(const gt_job *job) { return gt_element_of(job->call->d.type).wide ? 53 : 24; }

const gt_residue_system *gt_system_of(const gt_job *job) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_systems);
    const gt_residue_system *s = systems[gt_element_of(job->call->d.type).is_complex];
    if (!gt_is_bounded(job)) return s + job->recipe.moduli - 1;
    while (s->product < ldexp(1, 2 * (digits_of(job) + SPARE_BITS))) s++;
    const gt_problem *p = &job->problem;
    return s + (gt_at_most(gt_at_most(p->a.lines, p->b.lines), p->k) < LEAST_LEAN_SIZE);
}

gt_residue_limits gt_limits_of(const gt_job *job) {
    double k = job->problem.k, entries = k * (1 + gt_element_of(job->call->d.type).is_complex);
    // Rounding to integers lengthens a line by at most half the root of its entries, or doubles it.
    double norm = sqrt(gt_system_of(job)->product / 2) * (1 - 0x1p-10);
    norm -= fmin(sqrt(entries), norm) / 2;
    // An output errs by at most half the sum of its lines' masses. Of the native bound, two units
    // are kept for its own rounding, and a trifle for that of the guard.
    double allowed = ldexp(fmax(k, 8) - 2, -digits_of(job)) * (1 - 0x1p-10);
    double level = GT_MEAN_LEVEL * k;
    return (gt_residue_limits){norm * norm, gt_is_bounded(job) * level * level / 2 / allowed};
}

int gt_residue_products(const gt_job *job) {
    return gt_planes(&gt_system_of(job)->moduli, gt_element_of(job->call->d.type).is_complex);
}

// Each part of A meets each part of B.
int gt_guard_products(const gt_job *job) {
    return gt_is_bounded(job) << 2 * gt_element_of(job->call->d.type).is_complex;
}
