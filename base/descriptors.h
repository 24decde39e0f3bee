#pragma once

#include <sys/resource.h>

/* Raises the soft limit on open files to the hard limit. Returns the limit now in force. */
static inline rlim_t descriptors_raise_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0 ? limit.rlim_max
                                                                                           : limit.rlim_cur;
}
