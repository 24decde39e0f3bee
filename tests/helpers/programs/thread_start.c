/* `thread_start COUNT` prints the microseconds that it takes to start and join a thread: the median of that many. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { COUNT_MAX = 10000 };

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void *do_nothing(void *unused)
{
    return unused;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    static double times_us[COUNT_MAX];
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    if (count == 0 || count > COUNT_MAX)
        return 2;
    for (size_t i = 0; i < count; i++) {
        pthread_t thread;
        double start_us = now_us();
        if (pthread_create(&thread, NULL, do_nothing, NULL) != 0)
            return 1;
        pthread_join(thread, NULL);
        times_us[i] = now_us() - start_us;
    }
    qsort(times_us, count, sizeof *times_us, compare_times);
    printf("%.1f\n", times_us[count / 2]);
    return 0;
}
