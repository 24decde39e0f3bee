/* Two OpenMP threads, of which the first gets four times the work of the second. The second spins while it waits, so
 * both look equally busy. The argument is the first one's CPU time, in seconds. */
#include <stdlib.h>
#include <time.h>

enum { STEP_COUNT = 8, CELL_COUNT = 4096, SWEEPS_PER_LOOK = 64 };

static double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

__attribute__((noinline)) static void smooth_grid(double seconds)
{
    volatile double cells[CELL_COUNT] = {0};
    for (double until = thread_seconds() + seconds; thread_seconds() < until;)
        for (int sweep = 0; sweep < SWEEPS_PER_LOOK; sweep++)
            for (int i = 1; i < CELL_COUNT - 1; i++)
                cells[i] = (cells[i - 1] + cells[i + 1]) / 2 + 1;
}

int main(int argc, char **argv)
{
    double step_seconds = (argc > 1 ? strtod(argv[1], NULL) : 4) / STEP_COUNT;
    const double parts[] = {step_seconds, step_seconds / 4};
    for (int step = 0; step < STEP_COUNT; step++) {
#pragma omp parallel for num_threads(2) schedule(static)
        for (int part = 0; part < 2; part++)
            smooth_grid(parts[part]);
    }
    return 0;
}
