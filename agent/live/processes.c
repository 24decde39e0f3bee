#include "agent/live/processes.h"

#include <errno.h>
#include <unistd.h>

#include "agent/host/identity.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/procfs.h"

#define SCAN_INTERVAL_NS (900 * MILLISECOND_NS)

/* A task gets its job's environment only when the scheduler's daemon execs it, which a prolog can delay. So a process
 * is checked repeatedly: at first in every scan, later seldom. */
enum { EAGER_SCANS = 4, SCANS_BETWEEN_CHECKS = 16 };

struct scanner {
    const struct process_choice *choice;
    struct monitor *monitor;
    struct map ages; /* by pid: how many scans have listed it */
    int64_t scanned_ns;
    struct log_limit complaints;
    uint64_t last_warning;
};

static int attach(struct scanner *scanner, uint32_t pid, const char *job, struct error *error)
{
    struct sampler *sampler = monitor_sampler(scanner->monitor, scanner->choice->job ? scanner->choice->job : job);
    if (!sampler)
        return error_set(error, ENOMEM, "job %s is not watched: there are too many jobs for this --memory", job);
    struct target *target = sampler_attach(sampler, pid, error);
    if (!target)
        return -ESRCH;
    sampler_release(target);
    uint64_t warning = text_hash(text_of(error->text), 0);
    if (*error->text && warning != scanner->last_warning)
        log_limited(&scanner->complaints, "%s", error->text);
    scanner->last_warning = warning;
    return 0;
}

static bool is_among(struct word_list pids, uint32_t pid)
{
    for (size_t i = 0; i < pids.count; i++)
        if (strtoul(pids.items[i], NULL, 10) == pid)
            return true;
    return false;
}

static bool has_ancestor_among(struct word_list pids, uint32_t pid)
{
    for (struct task_status status; procfs_read_status(pid, 0, &status); pid = status.parent)
        if (is_among(pids, status.parent))
            return true;
    return false;
}

/* Processes outside any scheduler's job form one job, named after the first process. */
static int attach_to_pids(struct scanner *scanner, struct error *error)
{
    struct word_list pids = scanner->choice->pids;
    struct task_status first = {0};
    for (size_t i = 0; i < pids.count; i++) {
        uint32_t pid = (uint32_t)strtoul(pids.items[i], NULL, 10);
        if (procfs_check_process(pid, error) < 0)
            return -ESRCH;
        if (i == 0)
            procfs_read_status(pid, 0, &first);
    }
    for (size_t i = 0; i < pids.count; i++) {
        uint32_t pid = (uint32_t)strtoul(pids.items[i], NULL, 10);
        struct identity identity = {0};
        identity_of_process(pid, &identity);
        if (!monitor_has_process(scanner->monitor, pid) && !has_ancestor_among(pids, pid) &&
            attach(scanner, pid, *identity.job ? identity.job : first.name, error) < 0)
            log_say("%s", error->text);
    }
    log_say("attached; " ATTACHING_LIMITS);
    return 0;
}

/* perfweir's own processes are no part of the job's work. A `run` is passed over, and its program found instead. */
static bool is_member(const struct scanner *scanner, uint32_t pid, struct identity *identity, uint32_t *parent)
{
    const char *wanted = scanner->choice->of_job;
    struct task_status status;
    if (!procfs_read_status(pid, 0, &status) || text_starts_with(text_of(status.name), "perfweir"))
        return false;
    *parent = status.parent;
    return identity_of_process(pid, identity) && *identity->job && (!wanted || strcmp(identity->job, wanted) == 0);
}

static void consider(struct scanner *scanner, uint32_t pid)
{
    struct identity identity, above;
    uint32_t parent, grandparent;
    if (monitor_has_process(scanner->monitor, pid) || !is_member(scanner, pid, &identity, &parent))
        return;
    /* A target includes its process's descendants, so attach to the highest ancestor that is in the job. */
    while (is_member(scanner, parent, &above, &grandparent) && strcmp(above.job, identity.job) == 0) {
        pid = parent;
        parent = grandparent;
    }
    struct error error;
    if (!monitor_has_process(scanner->monitor, pid) && attach(scanner, pid, identity.job, &error) == -ENOMEM)
        log_limited(&scanner->complaints, "%s", error.text);
}

static void scan(struct scanner *scanner)
{
    struct id_list processes = {0};
    struct map ages = {0};
    procfs_list_processes(NULL, &processes);
    array_each (pid, &processes.ids) {
        uint32_t age = map_get(&scanner->ages, *pid);
        age = age == MAP_ABSENT ? 0 : age + 1;
        map_put(&ages, *pid, age);
        if (age < EAGER_SCANS || (age + *pid) % SCANS_BETWEEN_CHECKS == 0)
            consider(scanner, *pid);
    }
    array_free(NULL, &processes.ids);
    map_free(&scanner->ages);
    scanner->ages = ages;
    scanner->scanned_ns = clock_monotonic_ns();
}

static int start(void *context, struct monitor *monitor, struct error *error)
{
    struct scanner *scanner = context;
    scanner->monitor = monitor;
    if (scanner->choice->pids.count)
        return attach_to_pids(scanner, error);
    scan(scanner);
    /* A node where the job has nothing running is part of it all the same, and the aggregator waits for it. */
    if (scanner->choice->of_job)
        monitor_sampler(monitor, scanner->choice->job ? scanner->choice->job : scanner->choice->of_job);
    return 0;
}

static void on_tick(void *context)
{
    struct scanner *scanner = context;
    if (!scanner->choice->pids.count && clock_monotonic_ns() - scanner->scanned_ns >= SCAN_INTERVAL_NS)
        scan(scanner);
    /* A job has nothing running on most of its nodes between two steps. */
    if (!scanner->choice->of_job && monitor_end_idle_jobs(scanner->monitor) == 0 && !scanner->choice->of_all_jobs)
        monitor_finish(scanner->monitor, false);
}

/* A signal is the normal end of a scheduler's job, and Slurm leaves time to deliver. */
static void on_signal(void *context)
{
    struct scanner *scanner = context;
    monitor_finish(scanner->monitor, !scanner->choice->of_job);
}

void agent_sample_processes(struct runtime *runtime, const struct monitor_options *options,
                            const struct process_choice *choice)
{
    struct scanner scanner = {.choice = choice};
    monitor_run(runtime, options, &(struct monitor_ops){start, on_tick, on_signal, .context = &scanner});
    map_free(&scanner.ages);
}
