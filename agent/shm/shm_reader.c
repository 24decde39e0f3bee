#include "agent/shm/shm_reader.h"

#include <errno.h>
#include <sys/syscall.h>

#include "agent/shm/ring_reader.h"
#include "base/clock.h"

#define INTERVAL_MIN_NS MILLISECOND_NS
#define INTERVAL_MAX_NS (20 * MILLISECOND_NS)
#define UNUSED_INTERVAL_NS SECOND_NS /* while no process has loaded the library */

/* Unread words at which a ring is read early, and at which polling speeds up. */
enum { DUE_WORDS = RING_WORDS / 16, HURRIED_WORDS = RING_WORDS / 8 };

static const char *const drop_causes[DROP_CAUSE_COUNT] = {
    [DROP_NO_RING] =
        "more threads used libperfweir at once than it has rings, which is 8 for each CPU and at least 128",
    [DROP_TOO_DEEP] = "regions were nested more than 64 deep",
    [DROP_INTERRUPTED] = "a signal handler called libperfweir in the middle of another call",
};

struct shm_segment {
    struct ring_context *shared;
    struct segment_view view;
    ARRAY(struct ring_reader) readers;
    uint64_t dropped[DROP_CAUSE_COUNT];
    size_t new_owners; /* since abandoned rings were last freed */
};

struct shm_reader {
    struct budget *budget;
    struct ring_context shared;
    struct segment_views views;
    ARRAY(struct shm_segment *) all;
    int64_t interval_ns;
    bool was_used;
};

struct shm_reader *shm_reader_create(struct budget *budget, const struct shm_host *host)
{
    struct shm_reader *shm = budget_alloc(budget, sizeof *shm);
    shm->budget = budget;
    const struct counter calls[] = {{TEXT(CALLS_COUNTER)}}, steps[] = {{TEXT(STEPS_COUNTER)}, {TEXT(STEPPING_COUNTER)}};
    shm->shared = (struct ring_context){*host,
                                        {budget, host->batcher, .known.budget = budget, .name.budget = budget},
                                        counter_set_create(budget, calls, COUNT_OF(calls)),
                                        counter_set_create(budget, steps, COUNT_OF(steps))};
    return shm;
}

void shm_reader_destroy(struct shm_reader *shm)
{
    counter_set_destroy(shm->shared.calls);
    counter_set_destroy(shm->shared.steps);
    array_free(shm->budget, &shm->shared.values);
    name_table_free(&shm->shared.names);
    array_free(shm->budget, &shm->all);
    budget_free(shm->budget, shm);
}

struct shm_segment *shm_segment_open(struct shm_reader *shm, struct segment_address address, const struct bell *bell)
{
    struct segment_view view;
    if (!segment_view_open(&view, &shm->views, address))
        return NULL;
    view.segment->bell = bell ? bell_id(bell) + 1 : 0;
    struct shm_segment *segment = budget_alloc(shm->budget, sizeof *segment);
    *segment = (struct shm_segment){&shm->shared, view};
    *array_push(shm->budget, &shm->all) = segment;
    shm->interval_ns = INTERVAL_MIN_NS;
    return segment;
}

static void find_owners(struct shm_segment *segment)
{
    uint32_t reached = segment->view.segment->rings_reached;
    for (uint32_t number = (uint32_t)segment->readers.count; number < MIN(reached, segment->view.ring_count); number++)
        *array_push(segment->shared->names.budget, &segment->readers) =
            (struct ring_reader){segment->shared, &segment->view, number};
    array_each (reader, &segment->readers) {
        if (!reader->owner) {
            reader->owner = ring_of(reader)->owner;
            segment->new_owners += reader->owner != 0;
        }
    }
}

static void count_drops(struct shm_segment *segment)
{
    for (size_t cause = 0; cause < DROP_CAUSE_COUNT; cause++)
        count_new_drops(segment->shared, drop_causes[cause], segment->view.segment->dropped[cause],
                        &segment->dropped[cause]);
}

void shm_segment_close(struct shm_reader *shm, struct shm_segment *segment)
{
    if (!segment)
        return;
    int64_t now_ns = clock_monotonic_ns();
    find_owners(segment);
    array_each (reader, &segment->readers)
        if (reader->owner)
            ring_reader_finish(reader, now_ns);
    count_drops(segment);
    segment_view_close(&segment->view);
    array_each (each, &shm->all)
        if (*each == segment)
            *each = shm->all.items[--shm->all.count];
    array_free(shm->budget, &segment->readers);
    budget_free(shm->budget, segment);
}

static bool has_gone(uint64_t owner)
{
    return !(owner & OWNER_IS_FOREIGN) && syscall(SYS_tgkill, owner_pid(owner), owner_tid(owner), 0) < 0 &&
           errno != EPERM;
}

/* Frees the rings of dead threads. Their open regions end at their last record. */
static void free_abandoned_rings(struct shm_segment *segment)
{
    array_each (reader, &segment->readers) {
        if (!reader->owner || !has_gone(reader->owner))
            continue;
        ring_reader_finish(reader, 0);
        ring_of(reader)->owner = reader->owner = 0;
        segment->view.segment->rings_freed++;
    }
    segment->new_owners = 0;
}

/* Newly claimed rings as a fill level, in words, so that polling speeds up before free rings run out. */
static size_t crowding_of(const struct shm_segment *segment)
{
    return segment->new_owners ? segment->new_owners * RING_WORDS / segment->view.ring_count : 0;
}

static uint32_t unread_words(const struct ring_reader *reader)
{
    return reader->owner ? atomic_load_explicit(&ring_of(reader)->head, memory_order_relaxed) - reader->tail : 0;
}

bool shm_reader_poll(struct shm_reader *shm, int64_t *interval_ns)
{
    bool is_used = false;
    size_t fullest = 0;
    array_each (segment, &shm->all) {
        is_used |= (*segment)->view.segment->has_writers != 0;
        find_owners(*segment);
        fullest = MAX(fullest, crowding_of(*segment));
        array_each (reader, &(*segment)->readers) {
            uint32_t words = unread_words(reader);
            fullest = MAX(fullest, words);
        }
    }
    if (is_used && !shm->was_used)
        shm->interval_ns = INTERVAL_MIN_NS;
    else if (fullest > HURRIED_WORDS)
        shm->interval_ns = MAX(shm->interval_ns / (int64_t)(2 * fullest / HURRIED_WORDS), INTERVAL_MIN_NS);
    else if (is_used)
        shm->interval_ns = MIN(shm->interval_ns + MILLISECOND_NS, INTERVAL_MAX_NS);
    else
        shm->interval_ns = MIN(2 * shm->interval_ns, UNUSED_INTERVAL_NS);
    shm->was_used = is_used;
    *interval_ns = shm->interval_ns;
    return fullest >= DUE_WORDS;
}

void shm_reader_read(struct shm_reader *shm, int64_t until_ns)
{
    array_each (segment, &shm->all) {
        array_each (reader, &(*segment)->readers)
            if (unread_words(reader) >= DUE_WORDS)
                ring_reader_read(reader, until_ns);
        if (crowding_of(*segment) >= DUE_WORDS)
            free_abandoned_rings(*segment);
    }
}

void shm_reader_catch_up(struct shm_reader *shm, int64_t until_ns)
{
    array_each (segment, &shm->all) {
        find_owners(*segment);
        free_abandoned_rings(*segment);
        array_each (reader, &(*segment)->readers)
            if (reader->owner)
                ring_reader_catch_up(reader, until_ns);
        count_drops(*segment);
    }
}

/* A thread has several rings if its process has several copies of the library, or has had one before an exec. */
static bool is_of_thread(const struct ring_reader *reader, uint32_t tid)
{
    return owner_tid(reader->owner) == tid && !(reader->owner & OWNER_IS_FOREIGN);
}

bool shm_segment_has_waiting_regions(const struct shm_segment *segment)
{
    return segment && segment->view.segment->has_waiting_regions;
}

bool shm_segment_waiting_site(struct shm_segment *segment, uint32_t tid, int64_t time_ns, uint32_t *site)
{
    if (!shm_segment_has_waiting_regions(segment))
        return false;
    find_owners(segment);
    array_each (reader, &segment->readers) {
        if (!is_of_thread(reader, tid))
            continue;
        ring_reader_read(reader, time_ns);
        if (ring_reader_waiting_site(reader, site))
            return true;
    }
    return false;
}

void shm_segment_end_thread(struct shm_segment *segment, uint32_t tid, int64_t ended_ns)
{
    if (!segment)
        return;
    find_owners(segment);
    array_each (reader, &segment->readers)
        if (is_of_thread(reader, tid))
            ring_reader_finish(reader, ended_ns);
}
