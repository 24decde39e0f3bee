/* Ranks that do nothing but one broadcast after another, whose data the kernel moves. The loop counts in a `register`
 * or on the `stack`, beside a heartbeat. With `alarm` they are in a deadlock, and only a timer's handler counts. It
 * prints the Unix time at which it begins, and runs until it is killed. */
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static char message[8 << 20];

static volatile long *ticks;

static void tick(int number)
{
    *ticks += number;
}

static void *beat(void *unused)
{
    for (;;)
        usleep(500000);
    return unused;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("%ld\n", (long)time(NULL));
    fflush(stdout);
    pthread_create(&(pthread_t){0}, NULL, beat, NULL);
    if (strcmp(argv[1], "alarm") == 0) {
        ticks = &(volatile long){0};
        signal(SIGALRM, tick);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
        MPI_Recv(message, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (strcmp(argv[1], "register") == 0)
        for (long step = 0; step < LONG_MAX; step++)
            MPI_Bcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD);
    else
        for (volatile long step = 0; step < LONG_MAX; step++)
            MPI_Bcast(message, sizeof message, MPI_CHAR, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
