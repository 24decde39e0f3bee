#include "agent/shm/shm_reader.h"

#include <errno.h>
#include <sys/syscall.h>

#include "agent/shm/ring_reader.h"
#include "base/clock.h"

#define INTERVAL_MIN_NS MILLISECOND_NS
#define INTERVAL_MAX_NS (20 * MILLISECOND_NS)
#define UNUSED_INTERVAL_NS (100 * MILLISECOND_NS) /* while no process has loaded the library */

/* A ring with less than this waits for the next catching up. One that gains more between looks is in a hurry. */
enum { DUE_WORDS = RING_WORDS / 16, HURRIED_WORDS = RING_WORDS / 8 };

static const char *const drop_causes[DROP_CAUSE_COUNT] = {
    [DROP_NO_RING] =
        "more threads used libperfweir at once than it has rings, which is 8 for each CPU and at least 128",
    [DROP_TOO_DEEP] = "regions were nested more than 64 deep",
    [DROP_INTERRUPTED] = "a signal handler called libperfweir in the middle of another call",
};

struct tap {
    struct reading_room *room;
    struct segment_view view;
    ARRAY(struct ring_reader) readers;
    uint64_t dropped[DROP_CAUSE_COUNT];
    size_t newcomers; /* owners, since those that had gone were last looked for */
};

struct taps {
    struct budget *budget;
    struct reading_room room;
    struct segment_views views;
    ARRAY(struct tap *) all;
    int64_t interval_ns;
};

struct taps *taps_create(struct budget *budget, struct naming *naming, const struct tap_host *host)
{
    struct taps *taps = budget_alloc(budget, sizeof *taps);
    taps->budget = budget;
    reading_room_open(&taps->room, budget, naming, host);
    return taps;
}

void taps_destroy(struct taps *taps)
{
    reading_room_close(&taps->room);
    array_free(taps->budget, &taps->all);
    budget_free(taps->budget, taps);
}

struct tap *tap_open(struct taps *taps, struct segment_address address)
{
    struct segment_view view;
    if (!segment_view_open(&view, &taps->views, address))
        return NULL;
    struct tap *tap = budget_alloc(taps->budget, sizeof *tap);
    *tap = (struct tap){&taps->room, view};
    *array_push(taps->budget, &taps->all) = tap;
    taps->interval_ns = INTERVAL_MIN_NS;
    return tap;
}

static void find_owners(struct tap *tap)
{
    uint32_t reached = tap->view.segment->rings_reached;
    for (uint32_t number = (uint32_t)tap->readers.count; number < MIN(reached, tap->view.ring_count); number++)
        *array_push(tap->room->glossary.budget, &tap->readers) = (struct ring_reader){tap->room, &tap->view, number};
    array_each (reader, &tap->readers) {
        if (!reader->owner) {
            reader->owner = ring_of(reader)->owner;
            tap->newcomers += reader->owner != 0;
        }
    }
}

static void count_drops(struct tap *tap)
{
    for (size_t cause = 0; cause < DROP_CAUSE_COUNT; cause++)
        count_new_drops(tap->room, drop_causes[cause], tap->view.segment->dropped[cause], &tap->dropped[cause]);
}

void tap_close(struct taps *taps, struct tap *tap)
{
    if (!tap)
        return;
    int64_t now_ns = clock_monotonic_ns();
    find_owners(tap);
    array_each (reader, &tap->readers)
        if (reader->owner)
            ring_reader_finish(reader, now_ns);
    count_drops(tap);
    segment_view_close(&tap->view);
    array_each (each, &taps->all)
        if (*each == tap)
            *each = taps->all.items[--taps->all.count];
    array_free(taps->budget, &tap->readers);
    budget_free(taps->budget, tap);
}

static bool has_gone(uint64_t owner)
{
    return !(owner & OWNER_IS_FOREIGN) && syscall(SYS_tgkill, owner_pid(owner), owner_tid(owner), 0) < 0 &&
           errno != EPERM;
}

/* Nobody knows when such a thread ended, so what it left open ends with its last record. */
static void free_rings_of_the_gone(struct tap *tap)
{
    array_each (reader, &tap->readers) {
        if (!reader->owner || !has_gone(reader->owner))
            continue;
        ring_reader_finish(reader, 0);
        ring_of(reader)->owner = reader->owner = 0;
        tap->view.segment->rings_freed++;
    }
    tap->newcomers = 0;
}

/* On the scale of a ring's words, so that threads which come and go hurry the agent as records do. */
static size_t crowding_of(const struct tap *tap)
{
    return tap->newcomers ? tap->newcomers * RING_WORDS / tap->view.ring_count : 0;
}

static uint32_t unread_words(const struct ring_reader *reader)
{
    return reader->owner ? atomic_load_explicit(&ring_of(reader)->head, memory_order_relaxed) - reader->tail : 0;
}

bool taps_look(struct taps *taps, int64_t *interval_ns)
{
    bool is_used = false;
    size_t fullest = 0;
    array_each (tap, &taps->all) {
        is_used |= (*tap)->view.segment->has_writers != 0;
        find_owners(*tap);
        fullest = MAX(fullest, crowding_of(*tap));
        array_each (reader, &(*tap)->readers) {
            uint32_t words = unread_words(reader);
            fullest = MAX(fullest, words);
        }
    }
    if (fullest > HURRIED_WORDS)
        taps->interval_ns = MAX(taps->interval_ns / (int64_t)(2 * fullest / HURRIED_WORDS), INTERVAL_MIN_NS);
    else
        taps->interval_ns = MIN(taps->interval_ns + MILLISECOND_NS, is_used ? INTERVAL_MAX_NS : UNUSED_INTERVAL_NS);
    *interval_ns = taps->interval_ns;
    return fullest >= DUE_WORDS;
}

void taps_read(struct taps *taps, int64_t until_ns)
{
    array_each (tap, &taps->all) {
        array_each (reader, &(*tap)->readers)
            if (unread_words(reader) >= DUE_WORDS)
                ring_reader_read(reader, until_ns);
        if (crowding_of(*tap) >= DUE_WORDS)
            free_rings_of_the_gone(*tap);
    }
}

void taps_catch_up(struct taps *taps, int64_t until_ns)
{
    array_each (tap, &taps->all) {
        find_owners(*tap);
        free_rings_of_the_gone(*tap);
        array_each (reader, &(*tap)->readers)
            if (reader->owner)
                ring_reader_catch_up(reader, until_ns);
        count_drops(*tap);
    }
}

/* A thread has several rings if its process has several copies of the library, or has had one before an exec. */
static bool is_of_thread(const struct ring_reader *reader, uint32_t tid)
{
    return owner_tid(reader->owner) == tid && !(reader->owner & OWNER_IS_FOREIGN);
}

bool tap_waiting_site(struct tap *tap, uint32_t tid, int64_t time_ns, uint32_t *site)
{
    if (!tap || !tap->view.segment->has_waiting_regions)
        return false;
    find_owners(tap);
    array_each (reader, &tap->readers) {
        if (!is_of_thread(reader, tid))
            continue;
        ring_reader_read(reader, time_ns);
        if (ring_reader_waiting_site(reader, site))
            return true;
    }
    return false;
}

void tap_end_thread(struct tap *tap, uint32_t tid, int64_t ended_ns)
{
    if (!tap)
        return;
    find_owners(tap);
    array_each (reader, &tap->readers)
        if (is_of_thread(reader, tid))
            ring_reader_finish(reader, ended_ns);
}
