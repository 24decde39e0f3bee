/* Programs that use libperfweir, for test_library.py: emitter SCENE [NUMBER]. A failed check of its own aborts it. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "emit/ring.h"

enum { THREADS = 4, CHANNELS = 8, THREADS_MAX = 8192 };

static unsigned number;
static pthread_barrier_t barrier;

static void run_threads(unsigned count, void *(*work)(void *))
{
    static pthread_t threads[THREADS_MAX];
    static unsigned places[THREADS_MAX];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_init(&barrier, NULL, count);
    for (unsigned i = 0; i < count; i++) {
        places[i] = i;
        int status = pthread_create(&threads[i], &small, work, &places[i]);
        assert(status == 0);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
}

/* Lets the test do something, and goes on when it has. */
static void hand_over(void)
{
    puts("yours");
    fflush(stdout);
    getchar();
}

static void pass_through(const char *region)
{
    perfweir_begin(perfweir_region(region));
    perfweir_end();
}

/* How many regions and dispatches each thread has begun to report, in a file that outlasts the process. */
static volatile uint64_t *attempts;

static void *flood(void *place)
{
    static const struct perfweir_gpu_counter counters[] = {{"TCC_HIT", CHANNELS}, {"WAVES", 0}};
    static const uint64_t values[] = {0, 1, 2, 3, 4, 5, 6, UINT64_C(1) << 40, 64};
    perfweir_id region = perfweir_region("work"), device = perfweir_device("gpu"), kernel = perfweir_kernel("_Z3addv");
    perfweir_id set = perfweir_counter_set(counters, 2);
    volatile uint64_t *own = attempts + *(unsigned *)place * 8;
    for (unsigned round = 0; round < number; round++) {
        ++*own;
        perfweir_begin(region);
        ++*own;
        perfweir_dispatch(device, kernel, 1000, set, values);
        perfweir_end();
    }
    return NULL;
}

static void scene_flood(void)
{
    int file = open("attempts", O_RDWR | O_CREAT, 0600), status = ftruncate(file, 4096);
    attempts = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    assert(status == 0);
    run_threads(THREADS, flood);
}

static void scene_crash(void)
{
    perfweir_begin(perfweir_region("unfinished"));
    scene_flood();
    raise(SIGKILL);
}

/* The test has the agent stopped while the ring fills, inside a region that must still end. */
static void scene_unread(void)
{
    perfweir_begin(perfweir_region("outer"));
    hand_over();
    for (unsigned i = 0; i < number; i++)
        pass_through("inner");
    perfweir_begin(perfweir_region("dropped"));
    hand_over();
    pass_through("afterwards");
    perfweir_end();
    perfweir_end();
}

static void scene_fork(void)
{
    perfweir_id region = perfweir_region("both");
    perfweir_begin(perfweir_region("parent"));
    pid_t child = fork();
    for (unsigned i = 0; i < number; i++) {
        perfweir_begin(region);
        perfweir_end();
    }
    perfweir_end();
    if (child > 0)
        waitpid(child, NULL, 0);
}

static void *visit(void *unused)
{
    pass_through("visit");
    pthread_barrier_wait(&barrier);
    return unused;
}

static void scene_crowd(void)
{
    run_threads(number, visit);
    hand_over();
    run_threads(THREADS, visit);
}

static void scene_deep(void)
{
    for (unsigned i = 0; i < number; i++)
        perfweir_begin(perfweir_region("recursion"));
    nanosleep(&(struct timespec){.tv_nsec = 50 * MILLISECOND_NS}, NULL);
    for (unsigned i = 0; i < 2 * number; i++)
        perfweir_end();
    pass_through("afterwards");
}

static volatile sig_atomic_t interruptions;

static void interrupt(int signal_number)
{
    (void)signal_number;
    pass_through("handler");
    interruptions++;
}

static void scene_signals(void)
{
    perfweir_id region = perfweir_region("loop");
    unsigned rounds = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (; (unsigned)interruptions < number; rounds++) {
        perfweir_begin(region);
        perfweir_end();
    }
    signal(SIGALRM, SIG_IGN);
    printf("%u\n", rounds + (unsigned)interruptions);
}

static void *name_kernels(void *place)
{
    perfweir_id device = perfweir_device("gpu");
    char name[1024];
    for (unsigned i = 0; i < number; i++) {
        snprintf(name, sizeof name, "kernel_%u_%0900u", i, 0);
        perfweir_id kernel = perfweir_kernel(name);
        if (i % THREADS == *(unsigned *)place)
            perfweir_dispatch(device, kernel, 10, 0, NULL);
    }
    return NULL;
}

static void scene_names(void)
{
    run_threads(THREADS, name_kernels);
}

static void scene_mistakes(void)
{
    static const uint64_t values[2] = {1, 2};
    static const struct perfweir_gpu_counter wide[] = {{"A", 1024}, {"B", 1024}, {"C", 1024}, {"D", 1024}, {"E", 0}};
    perfweir_id device = perfweir_device("gpu"), kernel = perfweir_kernel(NULL), region = perfweir_region("region");
    assert(perfweir_counter_set(wide, 4) && !perfweir_counter_set(wide, 5) && !perfweir_counter_set(wide, 0));
    assert(!perfweir_counter_set(&(struct perfweir_gpu_counter){"", 1}, 1));
    assert(!perfweir_counter_set(&(struct perfweir_gpu_counter){"A", 1025}, 1));
    perfweir_end();
    perfweir_count(region, 1);
    perfweir_dispatch(region, kernel, 1, 0, NULL);
    perfweir_dispatch(device, kernel, 1, 0, values);
    perfweir_dispatch(device, kernel, 1, UINT32_MAX, values);
    pass_through("\033[2J\xff");
    perfweir_lost("the sensor's queue overflowed", 7);
}

static void scene_quiet(void)
{
    errno = EDOM;
    perfweir_id id = perfweir_waiting_region("region");
    perfweir_begin(id);
    perfweir_step();
    perfweir_count(perfweir_counter("counter"), 1);
    perfweir_dispatch(perfweir_device("gpu"), perfweir_kernel("kernel"), 1, 0, NULL);
    perfweir_end();
    assert(errno == EDOM && (perfweir_is_monitored() || id == 0));
    puts(id ? "monitored" : "alone");
}

static void scene_linger(void)
{
    for (unsigned i = 0; i < number; i++) {
        perfweir_step();
        perfweir_count(perfweir_counter("bytes"), UINT64_MAX);
    }
    perfweir_dispatch(perfweir_device("gpu"), perfweir_kernel("kernel"), 1, 0, NULL);
    perfweir_begin(perfweir_region("lingering"));
    hand_over();
}

static void spin(int64_t cpu_ns)
{
    for (int64_t end_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
         clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}

/* Both threads use as much CPU time in the same function, but the second spends three quarters of it waiting. */
static void *work_and_wait(void *place)
{
    perfweir_id kinds[] = {perfweir_region("working"), perfweir_waiting_region("barrier")};
    for (unsigned i = 0; i < number; i++) {
        perfweir_begin(kinds[*(unsigned *)place && i % 4]);
        spin(2 * MILLISECOND_NS);
        perfweir_end();
    }
    return NULL;
}

static void scene_waiting(void)
{
    run_threads(2, work_and_wait);
}

static void scramble(void *bytes, size_t size, unsigned one_in)
{
    for (size_t i = 0; i < size; i++)
        if (rand_r(&number) % (int)one_in == 0)
            ((unsigned char *)bytes)[i] = (unsigned char)rand_r(&number);
}

/* Spoils ever more of the segment while it goes on writing: records and names first, and then what says where they are.
 */
static void scene_vandal(void)
{
    const char *variable = getenv(SEGMENT_VARIABLE);
    assert(variable);
    struct segment *segment = shmat((int)strtol(strchr(variable, ':') + 1, NULL, 10), NULL, 0);
    for (unsigned round = 0; round < 150; round++) {
        struct ring *forged = &segment->rings[1];
        uint32_t start = segment->rings[0].head % RING_WORDS, size = 4096;
        scene_quiet();
        pass_through("region");
        perfweir_dispatch(perfweir_device("gpu"), perfweir_kernel("kernel"), 1,
                          perfweir_counter_set(&(struct perfweir_gpu_counter){"TCC_HIT", 2}, 1), (uint64_t[]){1, 2});
        scramble(&segment->words[0][start], 8, 4);
        scramble(segment->names, 512, 100);
        /* Well-formed records with wild fields, on the slots that are in use. */
        for (uint32_t i = 0; i < size; i++) {
            uint64_t *word = &segment->words[1][(forged->head + i) % RING_WORDS];
            scramble(word, sizeof *word, 1);
            *word &= ~((uint64_t)((1U << WIDTH_BITS) - 4) << (TAIL_SHIFT + DISPATCH_WIDTH));
            *word |= (*word & ((1U << KIND_BITS) - 1)) == 0;
        }
        forged->owner = segment->rings[0].owner + round / 50;
        forged->head += size;
        segment->rings_reached += 1;
        if (round > 50)
            scramble((void *)segment->slots, sizeof segment->slots, 20);
        if (round > 100)
            scramble(segment, offsetof(struct segment, rings[16]), 10);
        nanosleep(&(struct timespec){.tv_nsec = 3 * MILLISECOND_NS}, NULL);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"flood", scene_flood},   {"crash", scene_crash},   {"unread", scene_unread},     {"fork", scene_fork},
        {"crowd", scene_crowd},   {"deep", scene_deep},     {"signals", scene_signals},   {"names", scene_names},
        {"quiet", scene_quiet},   {"linger", scene_linger}, {"mistakes", scene_mistakes}, {"waiting", scene_waiting},
        {"vandal", scene_vandal},
    };
    number = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    return 2;
}
