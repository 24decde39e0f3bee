/* The lock that gives a state directory to one aggregator. It uses link and rename, which are atomic on NFS too.
 *
 * The file names its owner. One on this machine is dead when its process is; one elsewhere, when it has not touched
 * the file for half a minute. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/error.h"

#define LOCK_FILE "lock"
#define LOCK_RENEWAL_NS (2 * SECOND_NS)

enum { LOCK_OWNER_SIZE = 256 };

struct lock {
    char path[PATH_MAX];
    char owner[LOCK_OWNER_SIZE]; /* empty unless it was taken */
};

/* -EBUSY if another holds it. */
int lock_take(struct lock *lock, const char *directory, struct error *error);

/* Whether the directory's lock has a living owner. It writes nothing, so it judges age by this machine's clock. */
bool lock_is_held(const char *directory);

/* Touches the lock file. False if the lock was lost, or the directory is gone. Thread-safe. */
bool lock_renew(const struct lock *lock);

void lock_release(struct lock *lock);
