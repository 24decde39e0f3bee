/* A file goes through three lists:
 *
 *   listing -> unknown -> queue -> started
 *
 * The next one starts when all that have started are waiting for input, for their recorded time or to be safe. So plain
 * files are read one after the other, and pipes, followed files and paced files side by side. */
#include "agent/feeder.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "agent/feed/families.h"
#include "agent/feed/listing.h"
#include "agent/feed/progress.h"
#include "base/clock.h"
#include "base/random.h"

#define STEP_NS (10 * MILLISECOND_NS)
#define POLL_INTERVAL_MIN_NS (200 * MILLISECOND_NS)
#define POLL_INTERVAL_PER_FILE_NS (MILLISECOND_NS / 2) /* spares a file server when there are thousands */
#define OTHER_PIPES_NS (10 * MILLISECOND_NS)
#define READING_ROOM (2 * MIB)
#define FOLLOWING_ROOM (3 * KIB) /* for a file that rests: its feed and stream, and its share of the spool */

enum { SIDE_BY_SIDE_MAX = 256, MIDWAY_MAX = 4 };

struct root {
    bool is_directory, has_profile;
};

struct feeder {
    struct feeding feeding;
    char host[HOST_NAME_MAX + 1];
    struct listing listing;
    struct families families;
    struct root *roots;
    struct progress progress;

    feed_list unknown, queue, started;
    size_t examined, dequeued, next_started; /* places in those */
    size_t identified_count;
    bool is_identifying, is_stopped;
    int64_t scan_due_ns;
};

struct feeder *feeder_create(struct budget *budget, struct outbox *outbox, const struct feeder_options *options)
{
    struct feeder *feeder = budget_alloc(budget, sizeof *feeder);
    struct feeding *feeding = &feeder->feeding;
    gethostname(feeder->host, sizeof feeder->host - 1);
    const char *default_job = options->default_job ? options->default_job : "files";
    const char *default_node = options->default_node ? options->default_node : feeder->host;
    *feeding = (struct feeding){
        .budget = budget,
        .outbox = outbox,
        .options = *options,
        .input = {.budget = budget,
                  .job = text_of(options->job ? options->job : default_job),
                  .node = text_of(options->node ? options->node : default_node),
                  .job_is_chosen = options->job != NULL,
                  .node_is_chosen = options->node != NULL,
                  .log_limit = &feeding->row_limit,
                  .pacer.enabled = options->pace},
        .sender = random_number(),
        .trail.places.budget = budget,
    };
    feeding->options.progress &= isatty(STDERR_FILENO) && !options->follow;
    feeder->listing = listing_make(feeding);
    feeder->families.places.budget = budget;
    feeder->roots = budget_alloc(budget, options->path_count * sizeof *feeder->roots);
    return feeder;
}

static void destroy_feeds(struct budget *budget, feed_list *list)
{
    array_each (feed, list)
        if (*feed)
            feed_destroy(*feed);
    array_free(budget, list);
}

void feeder_destroy(struct feeder *feeder)
{
    if (!feeder)
        return;
    struct budget *budget = feeder->feeding.budget;
    destroy_feeds(budget, &feeder->unknown);
    destroy_feeds(budget, &feeder->queue);
    destroy_feeds(budget, &feeder->started);
    families_free(&feeder->families);
    listing_free(&feeder->listing);
    trail_free(&feeder->feeding.trail);
    budget_free(budget, feeder->roots);
    budget_free(budget, feeder);
}

/* Takes out the places that feeds have left, and the feeds that have ended. */
static void compact(feed_list *list)
{
    size_t kept = 0;
    array_each (feed, list) {
        if (*feed && (*feed)->state == FEED_ENDED)
            feed_destroy(*feed);
        else if (*feed)
            list->items[kept++] = *feed;
    }
    list->count = kept;
}

static void scan(struct feeder *feeder)
{
    struct feeding *feeding = &feeder->feeding;
    for (size_t root = 0; root < feeding->options.path_count; root++)
        feeder->roots[root].is_directory = listing_scan(&feeder->listing, root, &feeder->unknown);
    feeding->poll_interval_ns =
        MAX(POLL_INTERVAL_MIN_NS, (int64_t)feeder->listing.file_count * POLL_INTERVAL_PER_FILE_NS);
    feeder->scan_due_ns = feeding->options.follow ? clock_monotonic_ns() + feeding->poll_interval_ns : INT64_MAX;
    feeder->is_identifying = true;
    feeder->examined = 0;
}

/* As the user named them, but a family together: what is arranged already, and then the rest by precedence. */
static int compare_queued(const void *a, const void *b)
{
    const struct feed *one = *(struct feed *const *)a, *other = *(struct feed *const *)b;
    if (one->family_order != other->family_order)
        return ORDER(one->family_order, other->family_order);
    if (one->has_turn != other->has_turn)
        return ORDER(other->has_turn, one->has_turn);
    uint64_t rank = one->has_turn ? one->turn : one->kinship.precedence;
    uint64_t other_rank = other->has_turn ? other->turn : other->kinship.precedence;
    return rank != other_rank ? ORDER(rank, other_rank) : ORDER(one->order, other->order);
}

static void enqueue(struct feeder *feeder, struct feed *feed)
{
    feed->family_order = feed->kinship.family ? families_find(&feeder->families, feed)->order : feed->order;
    *array_push(feeder->feeding.budget, &feeder->queue) = feed;
    feeder->roots[feed->root].has_profile = true;
    feeder->identified_count++;
}

static void report_barren_directories(struct feeder *feeder)
{
    struct buffer message = {.budget = feeder->feeding.budget};
    buffer_printf(&message, "no new file in it is of a format that perfweir reads: ");
    format_list(&message);
    for (size_t root = 0; root < feeder->feeding.options.path_count; root++)
        if (feeder->roots[root].is_directory && !feeder->roots[root].has_profile)
            feeding_fail(&feeder->feeding, feeder->feeding.options.paths[root], 0, buffer_string(&message));
    buffer_free(&message);
}

/* Nothing starts until all have been looked at, since any of them may be the one that leads a family. */
static void identify(struct feeder *feeder, int64_t deadline_ns)
{
    const struct feeder_options *options = &feeder->feeding.options;
    for (; feeder->examined < feeder->unknown.count; feeder->examined++) {
        if (clock_monotonic_ns() >= deadline_ns)
            return;
        struct feed **feed = &feeder->unknown.items[feeder->examined];
        feed_identify(*feed);
        if ((*feed)->state == FEED_QUEUED) {
            enqueue(feeder, *feed);
            *feed = NULL;
        }
    }
    compact(&feeder->unknown);
    compact(&feeder->queue);
    array_sort(&feeder->queue, compare_queued);
    feeder->dequeued = 0;
    feeder->is_identifying = false;
    feeder->feeding.input.among_others = options->shared || feeder->identified_count > 1;
    if (!options->follow)
        report_barren_directories(feeder);
}

static void wait_no_longer(struct feeder_wait *wait, int64_t due_ns)
{
    wait->duration_ns = MIN(wait->duration_ns, MAX(0, due_ns - clock_monotonic_ns()));
}

static void wait_for_feed(struct feeder_wait *wait, const struct feed *feed)
{
    wait_no_longer(wait, feed->due_ns);
    if (!feed->is_pipe || !feed->reading || feed->reading->input.pacer.due_ns)
        return;
    if (wait->descriptor >= 0)
        wait->duration_ns = MIN(wait->duration_ns, OTHER_PIPES_NS);
    wait->descriptor = source_descriptor(feed->reading->source);
}

/* A file that is in the middle of being read holds a descriptor and its buffers. */
static bool is_midway(const struct feed *feed)
{
    return feed->state == FEED_READING && feed->reading && !feed->is_pipe && !feed->reading->input.pacer.due_ns;
}

static bool would_open_file(const struct feed *feed)
{
    return feed->state == FEED_RESTING || (feed->state == FEED_READING && !feed->reading);
}

/* Steps each in turn, going on where the last round ran out of time. True if all are waiting for something outside. */
static bool step_started(struct feeder *feeder, int64_t deadline_ns, struct feeder_wait *wait)
{
    bool all_wait = true;
    const struct feed *shown = NULL;
    size_t midway_count = 0;
    array_each (feed, &feeder->started)
        midway_count += is_midway(*feed);
    for (size_t left = feeder->started.count; left > 0 && wait->duration_ns > 0; left--) {
        feeder->next_started %= feeder->started.count;
        struct feed *feed = feeder->started.items[feeder->next_started++];
        if (midway_count >= MIDWAY_MAX && would_open_file(feed)) {
            all_wait = false;
            continue;
        }
        midway_count -= is_midway(feed);
        enum feed_activity activity = feed_step(feed, deadline_ns);
        midway_count += is_midway(feed);
        if (feed->state == FEED_READING && !feed->is_pipe && (!shown || feed->order < shown->order))
            shown = feed;
        if (feed->state == FEED_ENDED)
            continue;
        all_wait &= activity == FEED_WAITING;
        if (activity == FEED_BUSY)
            wait->duration_ns = 0;
        else if (activity == FEED_WAITING)
            wait_for_feed(wait, feed);
    }
    if (feeder->feeding.options.progress && shown)
        progress_show(&feeder->progress, shown);
    compact(&feeder->started);
    return all_wait;
}

/* Counters are claimed in the order of turns, so a later turn waits for the earlier ones. */
static bool may_start(const struct feeder *feeder, const struct feed *next)
{
    size_t active_count = 0;
    array_each (feed, &feeder->started) {
        if ((*feed)->state == FEED_RESTING)
            continue;
        if ((*feed)->state == FEED_READING && (*feed)->kinship.family == next->kinship.family &&
            (*feed)->turn < next->turn)
            return false;
        active_count++;
    }
    const struct budget *budget = feeder->feeding.budget;
    bool has_room = !budget || !budget->limit || budget_room(budget) >= READING_ROOM;
    return active_count == 0 || (active_count < SIDE_BY_SIDE_MAX && has_room);
}

static bool can_hold(struct feeder *feeder, const struct feed *next)
{
    const struct budget *budget = feeder->feeding.budget;
    if (!budget || !budget->limit || feeder->started.count < budget->limit / FOLLOWING_ROOM)
        return true;
    feeding_fail(&feeder->feeding, next->path, 0, "there is no room to follow more files; raise --memory");
    return false;
}

static bool start_next(struct feeder *feeder)
{
    struct feed **next = feeder->queue.items + feeder->dequeued;
    if ((*next)->kinship.family && !(*next)->has_turn) {
        size_t count = 1, left = feeder->queue.count - feeder->dequeued;
        while (count < left && next[count]->kinship.family == (*next)->kinship.family)
            count++;
        if (!family_arrange(families_find(&feeder->families, *next), next, count))
            return false;
    }
    if (!may_start(feeder, *next))
        return false;
    if (((*next)->turn > 0 && !(*next)->kinship.adds_counters) || !can_hold(feeder, *next))
        feed_destroy(*next);
    else
        *array_push(feeder->feeding.budget, &feeder->started) = *next;
    *next = NULL;
    feeder->dequeued++;
    return true;
}

/* A pipe ends even when it is followed, and no file can take its place. */
static bool expects_files(const struct feeder *feeder)
{
    return feeder->feeding.options.follow && feeder->listing.pipe_count < feeder->feeding.options.path_count;
}

static bool stop(struct feeder *feeder)
{
    /* Those that wait for a file come last, to learn where its holder stopped. */
    for (int awaits = 0; awaits <= 1; awaits++)
        array_each (feed, &feeder->started)
            if (((*feed)->awaited_inode != 0) == awaits)
                feed_stop(*feed);
    destroy_feeds(feeder->feeding.budget, &feeder->started);
    destroy_feeds(feeder->feeding.budget, &feeder->queue);
    progress_clear(&feeder->progress);
    feeder->is_stopped = true;

    struct log_limit *limit = &feeder->feeding.row_limit;
    if (limit->held_back)
        log_say("%" PRIu64 " more rows were skipped", limit->held_back);
    limit->held_back = 0;
    return false;
}

bool feeder_step(struct feeder *feeder, struct feeder_wait *wait)
{
    *wait = (struct feeder_wait){.duration_ns = SECOND_NS, .descriptor = -1};
    if (feeder->is_stopped)
        return stop(feeder);
    if (!feeder->is_identifying && clock_monotonic_ns() >= feeder->scan_due_ns)
        scan(feeder);
    if (feeder->is_identifying)
        identify(feeder, clock_monotonic_ns() + STEP_NS);

    bool all_wait = step_started(feeder, clock_monotonic_ns() + STEP_NS, wait);
    bool has_queued = feeder->dequeued < feeder->queue.count;
    if (feeder->is_identifying || (all_wait && has_queued && start_next(feeder)))
        wait->duration_ns = 0;
    else if (!has_queued && !feeder->started.count && !expects_files(feeder))
        return stop(feeder);
    wait_no_longer(wait, feeder->scan_due_ns);
    return true;
}

void feeder_stop(struct feeder *feeder)
{
    feeder->is_stopped = true;
}

struct feeder_outcome feeder_outcome(const struct feeder *feeder)
{
    return feeder->feeding.outcome;
}

struct feeder_outcome feeder_run(struct budget *budget, struct outbox *outbox, const struct feeder_options *options)
{
    struct feeder *feeder = feeder_create(budget, outbox, options);
    for (struct feeder_wait wait; feeder_step(feeder, &wait);) {
        struct pollfd readable = {.fd = wait.descriptor, .events = POLLIN};
        if (wait.duration_ns > 0)
            poll(&readable, 1, (int)((wait.duration_ns + MILLISECOND_NS - 1) / MILLISECOND_NS));
    }
    struct feeder_outcome outcome = feeder_outcome(feeder);
    feeder_destroy(feeder);
    return outcome;
}
