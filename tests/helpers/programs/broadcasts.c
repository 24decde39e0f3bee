/* Ranks that do nothing but one broadcast after another, whose data the kernel moves, and keep no count of them. With
 * `forever` they go on until they are killed. With `awhile`, after five seconds the root leaves the others waiting in
 * that same call. With `polled` each is polled to its end, and with `once` there is just one. A timer's handler and a
 * heartbeat run all along. It prints the Unix time at which it begins. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { TICK_US = 20000 };

static char message[8 << 20];
static volatile sig_atomic_t ticks;

static void tick(int number)
{
    (void)number;
    ticks++;
}

static void *beat(void *unused)
{
    for (;;)
        usleep(500000);
    return unused;
}

static void broadcast_and_poll(void)
{
    MPI_Request request;
    MPI_Ibcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD, &request);
    for (int is_done = 0; !is_done;)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
} /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know that a test can end a request */

int main(int argc, char **argv)
{
    int rank;
    memset(message, 1, sizeof message);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("%ld\n", (long)time(NULL));
    fflush(stdout);
    pthread_create(&(pthread_t){0}, NULL, beat, NULL);
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, TICK_US}, {0, TICK_US}}, NULL);
    if (strcmp(argv[1], "once") == 0) {
        MPI_Bcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD);
        return MPI_Finalize();
    }
    while (strcmp(argv[1], "polled") == 0)
        broadcast_and_poll();
    int leaves = rank == 0 && strcmp(argv[1], "awhile") == 0;
    for (time_t until = time(NULL) + 5; !leaves || time(NULL) < until;)
        MPI_Bcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD);
    return MPI_Recv(message, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
