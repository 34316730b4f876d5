// Makes many tiny GEMMs, and prints what overhead.py reads.
#include <stdio.h>
#include <time.h>

void sgemm_(const char *, const char *, const int *, const int *, const int *, const float *,
            const float *, const int *, const float *, const int *, const float *, float *,
            const int *);

enum { ROUNDS = 20, STEPS = 5000 };

int main(void) {
    const int n = 4;
    const float one = 1, zero = 0, a[16] = {1, 2, 3};
    float c[16];
    double least = 1e300;
    for (int round = 0; round < ROUNDS; round++) {
        clock_t start = clock();
        for (int i = 0; i < STEPS; i++)
            sgemm_("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, c, &n);
        double time = 1e6 * (clock() - start) / CLOCKS_PER_SEC / STEPS;
        if (time < least) least = time;
    }
    printf("%f %d\n", least, ROUNDS * STEPS);
}
