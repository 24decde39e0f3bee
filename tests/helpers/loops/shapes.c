/* Each function does three times as much in the loop marked `[heavy` as in the one marked `[light`. A mark that ends in
 * `]` is on the loop's last statement. Every step waits for the one before, so that all take the same time. */
/* clang-format off */
#include <stdlib.h>

#define SEPARATE __attribute__((noinline))

SEPARATE double pair(double x, int n)
{
    for (int i = 0; i < 3 * n; i++) { /* [pair.heavy */
        x *= 0.5;
        x += 1.0; /* pair.heavy] */
    }
    for (int i = 0; i < n; i++) { /* [pair.light */
        x *= 0.25;
        x += 2.0; /* pair.light] */
    }
    return x;
}

SEPARATE double nest(double x, int n, int m)
{
    for (int i = 0; i < m; i++) {             /* [nest.outer */
        for (int j = 0; j < m; j++) {         /* [nest.middle */
            for (int k = 0; k < 3 * n; k++) { /* [nest.heavy */
                x = x * 0.5 + 1.0;            /* nest.heavy] */
            }
            x -= j; /* nest.middle] */
        }
        for (int k = 0; k < m * n; k++) { /* [nest.light */
            x = x * 0.25 + 2.0;           /* nest.light] */
        }
        x -= i; /* nest.outer] */
    }
    return x;
}

static inline double relax(double x, int n)
{
    for (int i = 0; i < n; i++) { /* [inlining.heavy */
        x = x * 0.5 + 1.0;        /* inlining.heavy] */
    }
    return x;
}

SEPARATE double inlining(double x, int n)
{
    x = relax(x, 3 * n); /* inlining.call] */
    int i = 0;
    do {
        x = x * 0.25 + 2.0; /* [inlining.light */
    } while (++i < n); /* inlining.light] */
    return x;
}

SEPARATE double threaded(double x, int n)
{
    double sum = 0;
#pragma omp parallel reduction(+ : sum)
    {
        double y = x;
#pragma omp for nowait
        for (int i = 0; i < 3 * n; i++) { /* [threaded.heavy */
            y = y * 0.5 + 1.0;            /* threaded.heavy] */
        }
#pragma omp for nowait
        for (int i = 0; i < n; i++) { /* [threaded.light */
            y = y * 0.25 + 2.0;       /* threaded.light] */
        }
        sum += y;
    }
    return sum;
}

unsigned seen; /* the cases differ in it, so that a compiler cannot make one of them all */

#define STEP(x, k) ((x) / (k) + (k))

SEPARATE double switching(double x, int n, const unsigned char *codes)
{
    for (int i = 0; i < 3 * n; i++) { /* [switching.heavy */
        switch (codes[i / 256 % 8]) {
        case 0: x = STEP(x, 3.0); seen += 7; break;
        case 1: x = STEP(x, 5.0); seen ^= 9; break;
        case 2: x = STEP(x, 6.0); seen *= 3; break;
        case 3: x = STEP(x, 7.0); seen >>= 1; break;
        case 4: x = STEP(x, 9.0); seen -= i; break;
        case 5: x = STEP(x, 10.0); seen |= 4; break; /* switching.heavy] */
        default: abort();
        }
    }
    for (int i = 0; i < n; i++) { /* [switching.light */
        switch (codes[i / 256 % 8]) {
        case 0: x = STEP(x, 11.0); seen += 7; break;
        case 1: x = STEP(x, 12.0); seen ^= 9; break;
        case 2: x = STEP(x, 13.0); seen *= 3; break;
        case 3: x = STEP(x, 14.0); seen >>= 1; break;
        case 4: x = STEP(x, 15.0); seen -= i; break;
        case 5: x = STEP(x, 17.0); seen |= 4; break; /* switching.light] */
        default: abort();
        }
    }
    return x;
}

int main(int argc, char **argv)
{
    unsigned char codes[8];
    for (int i = 0; i < 8; i++)
        codes[i] = (unsigned char)((i + argc) % 6);
    int rounds = (int)strtol(argv[1], NULL, 10), n = (int)strtol(argv[2], NULL, 10);
    double x = 1;
    for (int round = 0; round < rounds; round++)
        x = switching(threaded(inlining(nest(pair(x, n), n / (argc * argc), argc), n), n), n / 2, codes);
    return x < 0;
}
