/* Ranks that do nothing but one broadcast after another, whose data the kernel moves. The loop counts in a `register`
 * or on the `stack`. It prints the Unix time at which it begins, and runs until it is killed. */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static char message[8 << 20];

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("%ld\n", (long)time(NULL));
    fflush(stdout);
    if (strcmp(argv[1], "register") == 0)
        for (long step = 0; step < LONG_MAX; step++)
            MPI_Bcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD);
    else
        for (volatile long step = 0; step < LONG_MAX; step++)
            MPI_Bcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
