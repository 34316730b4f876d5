// Solves, multiplies and takes a symmetric product, all from one call stack. The results are exact.
#include <stdio.h>

typedef void routine(void *, void *, void *, void *, void *, void *, void *, void *, void *, void *,
                     void *, void *, void *);
routine sgemm_, ssymm_, strsm_;

int main(void) {
    static float a[4] = {2, 1, 1, -1}, x[4] = {1, 2, 3, 4}, y[4], z[4], one = 1, zero = 0;
    static int n = 2;
    static struct {
        routine *call;
        void *with[13];
    } steps[] = {
        {strsm_, {"L", "L", "N", "N", &n, &n, &one, a, &n, x, &n}},
        {sgemm_, {"N", "N", &n, &n, &n, &one, a, &n, x, &n, &zero, y, &n}},
        {ssymm_, {"L", "U", &n, &n, &one, a, &n, y, &n, &zero, z, &n}},
        {sgemm_, {"N", "N", &n, &n, &n, &one, z, &n, a, &n, &zero, x, &n}},
    };
    for (int i = 0; i < 12; i++) {
        void **w = steps[i % 4].with;
        steps[i % 4].call(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
                          w[12]);
    }
    printf("sum %.9g\n", x[0] + x[1] + x[2] + x[3]);
}
