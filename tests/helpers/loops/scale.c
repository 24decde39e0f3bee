/* One loop, which a compiler can vectorise, for as many milliseconds of CPU time as the argument says. */
#include <stdlib.h>
#include <time.h>

enum { COUNT = 1024 };
static float values[COUNT];

__attribute__((noinline)) void scale(float *restrict row, float factor, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < COUNT; i++) {   /* [scale.inner */
            row[i] = row[i] * factor + 1.f; /* scale.inner] */
        }
        __asm__ volatile("" ::: "memory"); /* or two rounds would be merged */
    }
}

int main(int argc, char **argv)
{
    while (clock() < strtol(argv[1], NULL, 10) * CLOCKS_PER_SEC / 1000)
        scale(values, 1.f / (float)argc, 2000);
    return 0;
}
