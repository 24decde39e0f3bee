#include "emit/gpu/kernel_names.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBER_MAX = 1 << 24 };

struct kernel {
    char *name; /* until it has an id */
    perfweir_id id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kernel *kernels;
static size_t count;

static bool make_room(size_t number)
{
    if (number < count)
        return true;
    size_t wanted = 2 * number + 1;
    struct kernel *grown = realloc(kernels, wanted * sizeof *kernels);
    if (!grown)
        return false;
    memset(grown + count, 0, (wanted - count) * sizeof *kernels);
    kernels = grown;
    count = wanted;
    return true;
}

void kernel_names_add(uint64_t number, const char *name)
{
    pthread_mutex_lock(&lock);
    if (name && number <= NUMBER_MAX && make_room((size_t)number)) {
        free(kernels[number].name);
        kernels[number] = (struct kernel){strdup(name)};
    }
    pthread_mutex_unlock(&lock);
}

perfweir_id kernel_names_id(uint64_t number)
{
    pthread_mutex_lock(&lock);
    struct kernel unknown = {0}, *kernel = number < count ? &kernels[number] : &unknown;
    perfweir_id id = kernel->id ? kernel->id : perfweir_kernel(kernel->name);
    if (id) {
        free(kernel->name);
        *kernel = (struct kernel){.id = id};
    }
    pthread_mutex_unlock(&lock);
    return id;
}
