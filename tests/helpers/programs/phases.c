/* Functions whose counters are to be compared: `phases SECONDS` runs three for that long each, the last on a thread
 * that it starts, and then takes turns between two more, far faster than samples come. */
#include <pthread.h>
#include <stdlib.h>

#include "burn.h"

#define NAMED __attribute__((noinline))

NAMED static void first_phase(double seconds)
{
    burn(seconds);
}

NAMED static void second_phase(double seconds)
{
    burn(seconds);
}

NAMED static void *threaded_phase(void *seconds)
{
    burn(*(double *)seconds);
    return NULL;
}

NAMED static void tick(int count)
{
    for (volatile int i = 0; i < count; i++)
        continue;
}

NAMED static void tock(int count)
{
    for (volatile int i = 0; i < count; i++)
        continue;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
    first_phase(seconds);
    second_phase(seconds);

    pthread_t thread;
    pthread_create(&thread, NULL, threaded_phase, &seconds);
    pthread_join(thread, NULL);

    /* Turns of one length could keep step with the samples. */
    unsigned seed = 1;
    for (double until = thread_seconds() + seconds; thread_seconds() < until;) {
        tick(rand_r(&seed) % 50000);
        tock(rand_r(&seed) % 50000);
    }
    return 0;
}
