/* Spends 13 s in a function that passes for MPI's, where no MPI is installed: in as many calls as its argument says. */
#include <stdlib.h>
#include <time.h>

enum { NAP_COUNT = 130, NAP_NS = 100000000 };

int PMPI_Barrier(long nap_count);

__attribute__((noinline)) int PMPI_Barrier(long nap_count)
{
    while (nap_count--)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    return 0;
}

int main(int argc, char **argv)
{
    long call_count = strtol(argv[argc - 1], NULL, 10);
    while (clock() < CLOCKS_PER_SEC / 5)
        for (volatile int step = 0; step < 100000; step++)
            continue;
    for (long call = 0; call < call_count; call++)
        PMPI_Barrier(NAP_COUNT / call_count);
    return 0;
}
