#include "cli/run/election.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/disk/lock.h"
#include "base/random.h"

#define HEAD_START_NS SECOND_NS /* for rank 0's node to take the lock */
#define SPREAD_PER_NODE_NS (5 * MILLISECOND_NS)
#define LOOK_INTERVAL_MIN_NS (100 * MILLISECOND_NS)
#define UNRENEWED_NS (3 * LOCK_RENEWAL_NS)

enum { GUESSED_NODE_COUNT = 200 };

static void schedule(struct election *election, int64_t least_ns)
{
    election->look_ns = clock_monotonic_ns() + least_ns + (int64_t)(random_number() % (uint64_t)election->spread_ns);
}

struct election election_begin(uint32_t node_count)
{
    struct election election = {.spread_ns = (node_count ? node_count : GUESSED_NODE_COUNT) * SPREAD_PER_NODE_NS};
    schedule(&election, HEAD_START_NS);
    return election;
}

void election_note_connection(struct election *election, bool is_connected)
{
    if (is_connected)
        election->look_ns = INT64_MAX;
    else
        schedule(election, 0);
}

/* Opening the directory and the lock file makes NFS revalidate both. */
bool election_is_open(struct election *election, const char *dir)
{
    struct stat status;
    int directory = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int lock = openat(directory, LOCK_FILE, O_RDONLY | O_CLOEXEC);
    bool exists = fstat(lock, &status) == 0;
    close(lock);
    close(directory);
    schedule(election, MAX(election->spread_ns, LOOK_INTERVAL_MIN_NS));

    int64_t now_ns = clock_monotonic_ns();
    bool is_unchanged = exists && status.st_mtime == election->lock_renewed;
    if (is_unchanged && now_ns - election->renewal_seen_ns < UNRENEWED_NS)
        return false;
    election->lock_renewed = exists ? status.st_mtime : 0;
    election->renewal_seen_ns = now_ns;
    return !exists || is_unchanged;
}
