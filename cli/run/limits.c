#include "cli/run/limits.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>

#include "base/array.h"
#include "proto/records.h"

static const struct need {
    unsigned resource;
    char letter;    /* of ulimit's option */
    rlim_t unit;    /* in which ulimit shows it */
    rlim_t least;   /* in that unit */
    bool is_shared; /* counted per user, so our processes would use up the program's soft limit */
} needs[] = {
    {RLIMIT_NOFILE, 'n', 1, 48},
    {RLIMIT_NPROC, 'u', 1, 48, .is_shared = true},
    {RLIMIT_AS, 'v', KIB, 192 * KIB},
    {RLIMIT_DATA, 'd', KIB, 64 * KIB},
};

int limits_check(struct error *error)
{
    for (const struct need *need = needs; need < needs + COUNT_OF(needs); need++) {
        struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
        getrlimit(need->resource, &limit);
        rlim_t allowed = (need->is_shared ? limit.rlim_cur : limit.rlim_max) / need->unit;
        if (allowed < need->least)
            return error_set(error, EPERM, "ulimit -%c is %ju, and monitoring needs %ju", need->letter,
                             (uintmax_t)allowed, (uintmax_t)need->least);
    }
    return 0;
}

void limits_widen(void)
{
    struct rlimit limit;
    for (const struct need *need = needs; need < needs + COUNT_OF(needs); need++)
        if (getrlimit(need->resource, &limit) == 0)
            setrlimit(need->resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    /* Each daemon thread reserves the stack limit, which Fortran users set to gigabytes. */
    if (getrlimit(RLIMIT_STACK, &limit) == 0)
        setrlimit(RLIMIT_STACK, &(struct rlimit){MIN(limit.rlim_max, 8 * MIB), limit.rlim_max});

    cpu_set_t all[CPU_COUNT_MAX / CPU_SETSIZE];
    memset(all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, all);
}
