/* Ranks that work in step, until rank 1 gets into the trouble that the argument names. It prints the Unix time at
 * which that begins. Tests find a line by the word in the comment at its end. */
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define NAMED __attribute__((noinline))

static int rank;
static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold_one;

NAMED static void work(double seconds)
{
    burn(seconds);
}

static int is_over(void)
{
    return access("over", F_OK) == 0;
}

NAMED static void mismatch(void)
{
    int message = 0;
    if (rank == 1)
        MPI_Send(&message, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
    else
        MPI_Recv(&message, 1, MPI_INT, 1, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* receive */
}

NAMED static void dead_pipe(void)
{
    int ends[2];
    char byte;
    if (pipe(ends) == 0 && read(ends[0], &byte, 1) > 0) /* read */
        puts("woken");
}

NAMED static void *lock_backwards(void *unused)
{
    pthread_mutex_lock(&locks[1]);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&locks[0]); /* backwards */
    return unused;
}

NAMED static void lock_forwards(void)
{
    pthread_t other;
    pthread_barrier_init(&both_hold_one, NULL, 2);
    pthread_create(&other, NULL, lock_backwards, NULL);
    pthread_mutex_lock(&locks[0]);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&locks[1]); /* forwards */
    pthread_join(other, NULL);
}

NAMED static void be_stopped(void)
{
    raise(SIGSTOP); /* stop */
    puts("continued");
}

NAMED static void crash(void)
{
    burn(0.3);
    *(volatile int *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

/* As to a slow file server: it takes next to no CPU time. */
NAMED static void checkpoint(void)
{
    static char block[1 << 16];
    int file = open("checkpoint.data", O_WRONLY | O_CREAT, 0600);
    while (!is_over() && pwrite(file, block, sizeof block, 0) > 0)
        usleep(200000);
}

NAMED static void serial(void)
{
    while (!is_over())
        work(0.05);
}

/* It is hardly ever outside one call, which moves much data. */
NAMED static void reduce(void)
{
    static double own[1 << 22], sums[1 << 22];
    while (!is_over())
        MPI_Allreduce(own, sums, sizeof own / sizeof *own, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF);
}

/* It must hide no hang, though it counts on the main thread's stack. */
static void *beat(void *count)
{
    while (usleep(300000) == 0 || errno == EINTR)
        ++*(volatile long *)count;
    return NULL;
}

/* As a program does that has been given notice. */
static void save_work(int number)
{
    work(0.3);
    signal(number, SIG_DFL);
    raise(number);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*begin)(void);
    } troubles[] = {{"mismatch", mismatch}, {"pipe", dead_pipe},        {"locks", lock_forwards}, {"stop", be_stopped},
                    {"crash", crash},       {"checkpoint", checkpoint}, {"serial", serial},       {"reduce", reduce}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long beat_count = 0;
    pthread_create(&(pthread_t){0}, NULL, beat, &beat_count);
    if (argc > 2)
        signal(SIGTERM, save_work);
    for (int step = 0; step < 4; step++) {
        work(0.05);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (rank == 1)
        printf("%.3f\n", (double)now.tv_sec + (double)now.tv_nsec / 1e9);
    fflush(stdout);
    for (size_t i = 0; i < sizeof troubles / sizeof *troubles; i++)
        if (strcmp(argv[1], troubles[i].name) == 0 && (rank == 1 || troubles[i].begin == mismatch))
            troubles[i].begin();
    MPI_Barrier(MPI_COMM_WORLD); /* barrier */
    MPI_Finalize();
    return 0;
}
