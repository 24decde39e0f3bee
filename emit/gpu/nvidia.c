/* The adapter for NVIDIA GPUs, on CUPTI's activity API. The driver loads it through CUDA_INJECTION64_PATH. */
#include <cupti.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "emit/perfweir.h"

/* Buffers are small, some 600 kernels, since CUPTI keeps one while any of its kernels runs. */
enum { BUFFER_SIZE = 128 << 10, BUFFER_COUNT_MAX = 512, DEVICE_COUNT_MAX = 256, FLUSH_INTERVAL_NS = 100000000 };

/* The later versions of this record begin as it does. */
typedef CUpti_ActivityKernel9 kernel_record;

static _Atomic perfweir_id devices[DEVICE_COUNT_MAX];
static _Atomic int buffer_count;
static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static bool has_ended;
static pid_t traced_process;

/* Names a GPU by PCI address if possible, since ordinals depend on CUDA_VISIBLE_DEVICES. */
static perfweir_id device_of(uint32_t ordinal)
{
    perfweir_id id = ordinal < DEVICE_COUNT_MAX ? devices[ordinal] : 0;
    if (id)
        return id;
    char name[32];
    CUdevice device;
    if (cuDeviceGet(&device, (int)ordinal) != CUDA_SUCCESS ||
        cuDeviceGetPCIBusId(name, sizeof name, device) != CUDA_SUCCESS)
        snprintf(name, sizeof name, "cuda:%u", ordinal);
    id = perfweir_device(name);
    if (ordinal < DEVICE_COUNT_MAX)
        devices[ordinal] = id;
    return id;
}

/* Without a buffer, CUPTI drops records and counts them. */
static void CUPTIAPI lend_buffer(uint8_t **buffer, size_t *size, size_t *record_limit)
{
    *buffer = ++buffer_count <= BUFFER_COUNT_MAX ? malloc(BUFFER_SIZE) : NULL;
    buffer_count -= *buffer == NULL;
    *size = *buffer ? BUFFER_SIZE : 0;
    *record_limit = 0;
}

static void count_dropped(CUcontext context, uint32_t stream)
{
    size_t dropped = 0;
    if (cuptiActivityGetNumDroppedRecords(context, stream, &dropped) == CUPTI_SUCCESS)
        perfweir_lost("CUPTI had no room for a kernel's record", dropped);
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)size;
    uint64_t untimed = 0;
    for (CUpti_Activity *record = NULL; used && cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
        if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            continue;
        const kernel_record *kernel = (const kernel_record *)record;
        if (kernel->start != CUPTI_TIMESTAMP_UNKNOWN && kernel->start <= kernel->end)
            perfweir_dispatch(device_of(kernel->deviceId), perfweir_kernel(kernel->name), kernel->end - kernel->start,
                              0, NULL);
        else
            untimed++;
    }
    buffer_count -= buffer != NULL;
    free(buffer);
    perfweir_lost("CUPTI gave no time for a kernel, which may have been running when the program ended", untimed);
    count_dropped(context, stream);
}

/* False once the last flush has been done. */
static bool flush(bool is_last)
{
    pthread_mutex_lock(&flushing);
    if (!has_ended) {
        cuptiActivityFlushAll(is_last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
        count_dropped(NULL, 0);
    }
    bool goes_on = !(has_ended |= is_last);
    pthread_mutex_unlock(&flushing);
    return goes_on;
}

/* CUPTI's own timer delivers only buffers that are full, which may take a slow program hours. */
static void *keep_flushing(void *unused)
{
    pthread_setname_np(pthread_self(), "perfweir-cupti");
    do
        nanosleep(&(struct timespec){.tv_nsec = FLUSH_INTERVAL_NS}, NULL);
    while (flush(false));
    return unused;
}

/* A forked child has this handler too, but neither CUPTI's threads nor a right to its records. */
static void end(void)
{
    if (getpid() == traced_process)
        flush(true);
}

/* Starts the flush thread with all signals blocked. */
static void start_flushing(void)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, keep_flushing, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

__attribute__((visibility("default"))) int InitializeInjection(void);

/* Always reports success, so that the program's CUDA works whether or not it is traced. */
int InitializeInjection(void)
{
    if (!perfweir_is_monitored() || traced_process)
        return 1;
    traced_process = getpid();
    CUptiResult result = cuptiActivityRegisterCallbacks(lend_buffer, take_buffer);
    if (result == CUPTI_SUCCESS)
        result = cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    if (result == CUPTI_SUCCESS) {
        atexit(end);
        start_flushing();
        return 1;
    }
    const char *reason = "an unknown error";
    char cause[256];
    cuptiGetResultString(result, &reason);
    snprintf(cause, sizeof cause, "all kernels of a process, because CUPTI refused to trace: %s", reason);
    perfweir_lost(cause, 1);
    return 1;
}
