/* A program that tells perfweir what it does.
 *
 *     cc example.c $(pkg-config --cflags --libs perfweir) -o example
 *     perfweir run -- ./example
 */
#include <perfweir.h>
#include <stdio.h>
#include <time.h>

enum { STEPS = 50, CELLS = 200000, CHANNELS = 4 };

static double cells[CELLS];

static void relax(void)
{
    cells[0] = 1;
    for (int i = 1; i < CELLS - 1; i++)
        cells[i] = (cells[i - 1] + cells[i + 1]) / 2;
}

int main(void)
{
    perfweir_id solve = perfweir_region("solve"), halo = perfweir_waiting_region("halo exchange");
    perfweir_id updates = perfweir_counter("cell_updates");

    /* An accelerator that no adapter knows: the program reports its kernels, with counters of its own. */
    static const struct perfweir_gpu_counter counters[] = {{"REQUESTS", CHANNELS}, {"STALLS", 0}};
    perfweir_id device = perfweir_device("fpga0"), kernel = perfweir_kernel("smooth");
    perfweir_id set = perfweir_counter_set(counters, 2);

    const struct timespec pause = {0, 2000000};
    for (int step = 0; step < STEPS; step++) {
        perfweir_step();

        perfweir_begin(solve);
        relax();
        perfweir_count(updates, CELLS - 2);
        perfweir_end();

        uint64_t values[CHANNELS + 1] = {10, 10, 70, 10, 3};
        perfweir_dispatch(device, kernel, 25000, set, values);

        perfweir_begin(halo);
        nanosleep(&pause, NULL);
        perfweir_end();
    }
    printf("%f\n", cells[1]);
    return 0;
}
