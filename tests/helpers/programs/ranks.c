/* MPI ranks that poll in a barrier while the last, with four times their work, catches up.
 * usage: ranks SECONDS [helpers], where helpers are a spinning progress thread and two forked data loaders each. */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum { STEP_COUNT = 4, LOADER_COUNT = 2, UNUSED_TAG = 1 };

/* Not a message: its sender would need the lock that the progress thread takes in every turn, and on a busy machine
 * could wait for it for seconds. */
static atomic_bool is_finished;

__attribute__((noinline)) static void compute(double seconds)
{
    burn(seconds);
}

__attribute__((noinline)) static void load_data(double seconds)
{
    burn(seconds);
    _exit(0);
}

static void *make_progress(void *unused)
{
    for (int has_message; !is_finished;)
        MPI_Iprobe(0, UNUSED_TAG, MPI_COMM_SELF, &has_message, MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv)
{
    double seconds = strtod(argv[1], NULL);
    int has_helpers = argc > 2, rank, size, provided;
    for (int i = 0; has_helpers && i < LOADER_COUNT; i++)
        if (fork() == 0)
            load_data(seconds / 8);
    MPI_Init_thread(&argc, &argv, has_helpers ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pthread_t progress;
    if (has_helpers)
        pthread_create(&progress, NULL, make_progress, NULL);

    for (int step = 0; step < STEP_COUNT; step++) {
        compute(seconds / STEP_COUNT / (rank == size - 1 ? 1 : 4));
        MPI_Barrier(MPI_COMM_WORLD);
    }

    if (has_helpers) {
        is_finished = true;
        pthread_join(progress, NULL);
    }
    MPI_Finalize();
    while (wait(NULL) > 0)
        continue;
    return 0;
}
