/* Times calls of libperfweir, for library.py: library KIND prints the median nanoseconds of a call, and how many it
 * made. The calls come in bursts that fit a ring, with pauses in which the agent reads, so that none takes the way of a
 * drop. */
#include <stdio.h>

#include "base/array.h"
#include "base/clock.h"
#include "emit/perfweir.h"

enum { BURST_COUNT = 101, CHANNELS = 128, PAUSE_NS = 30 * MILLISECOND_NS };

static perfweir_id region, device, kernel, set;
static uint64_t values[CHANNELS];

static void read_clock_twice(void)
{
    values[0] = (uint64_t)clock_monotonic_ns();
    values[1] = (uint64_t)clock_monotonic_ns();
}

static void pass_region(void)
{
    perfweir_begin(region);
    perfweir_end();
}

static void dispatch(void)
{
    perfweir_dispatch(device, kernel, 1000, set, values);
}

static const struct kind {
    const char *name;
    void (*call)(void);
    int burst;
} kinds[] = {{"clock", read_clock_twice, 4000}, {"region", pass_region, 4000}, {"dispatch", dispatch, 64}};

static int compare(const void *a, const void *b)
{
    return ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static void measure(const struct kind *kind)
{
    int64_t times_ns[BURST_COUNT];
    for (size_t burst = 0; burst < BURST_COUNT; burst++) {
        int64_t start_ns = clock_monotonic_ns();
        for (int i = 0; i < kind->burst; i++)
            kind->call();
        times_ns[burst] = clock_monotonic_ns() - start_ns;
        if (perfweir_is_monitored())
            nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
    qsort(times_ns, BURST_COUNT, sizeof *times_ns, compare);
    int64_t median_ns = times_ns[BURST_COUNT / 2];
    printf("%.1f %d\n", (double)median_ns / kind->burst, BURST_COUNT * kind->burst);
}

int main(int argc, char **argv)
{
    region = perfweir_region("region");
    device = perfweir_device("gpu");
    kernel = perfweir_kernel("kernel");
    set = perfweir_counter_set(&(struct perfweir_gpu_counter){"TCC_HIT", CHANNELS}, 1);
    for (size_t i = 0; argc == 2 && i < COUNT_OF(kinds); i++)
        if (strcmp(argv[1], kinds[i].name) == 0) {
            measure(&kinds[i]);
            return 0;
        }
    return 2;
}
