#include "agent/shm/bell.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "emit/ring.h"

#define STACK_SIZE (256 * KIB)

struct bell {
    struct budget *budget;
    int id, descriptor;
    _Atomic uint32_t *is_over; /* the futex */
    pthread_t listener;
};

static void *listen_for_rings(void *context)
{
    const struct bell *bell = context;
    while (!*bell->is_over) {
        syscall(SYS_futex, bell->is_over, FUTEX_WAIT, 0, NULL);
        eventfd_write(bell->descriptor, 1);
    }
    return NULL;
}

static bool start_listener(struct bell *bell)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int failure = pthread_create(&bell->listener, &attributes, listen_for_rings, bell);
    pthread_attr_destroy(&attributes);
    return !failure;
}

static void release(struct bell *bell)
{
    shmdt(bell->is_over);
    close(bell->descriptor);
    budget_free(bell->budget, bell);
}

struct bell *bell_create(struct budget *budget)
{
    struct bell *bell = budget_alloc(budget, sizeof *bell);
    int id = shmget(IPC_PRIVATE, sizeof *bell->is_over, S_IRUSR | S_IWUSR);
    *bell = (struct bell){budget, id, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), shmat(id, NULL, 0)};
    shmctl(id, IPC_RMID, NULL);
    if ((intptr_t)bell->is_over != -1 && bell->descriptor >= 0 && start_listener(bell))
        return bell;
    release(bell);
    return NULL;
}

void bell_destroy(struct bell *bell)
{
    if (!bell)
        return;
    *bell->is_over = true;
    bell_ring(bell->id);
    pthread_join(bell->listener, NULL);
    release(bell);
}

int bell_id(const struct bell *bell)
{
    return bell->id;
}

int bell_descriptor(const struct bell *bell)
{
    return bell->descriptor;
}

void bell_clear(const struct bell *bell)
{
    eventfd_read(bell->descriptor, &(eventfd_t){0});
}
