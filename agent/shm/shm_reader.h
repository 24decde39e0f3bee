/* Reads what one job's programs write through libperfweir. Each program has one segment (emit/ring.h).
 *
 * A ring is read only forwards. So calls of shm_segment_waiting_site must come in order of time, and before
 * the rings are read past their instant. */
#pragma once

#include "agent/delivery/batcher.h"
#include "agent/shm/bell.h"
#include "emit/ring.h"

/* A callback that seals a full batch early. False if it cannot now. */
struct flusher {
    bool (*flush)(void *context);
    void *context;
};

struct shm_host {
    struct batcher *batcher; /* with the job selected */

    /* Corrects the thread's name and rank where the host knows them, and returns its id in the batcher. */
    uint32_t (*announce)(void *context, struct thread *thread);
    void *context;
    struct flusher flusher;
};

struct shm_reader;
struct shm_segment;

struct shm_reader *shm_reader_create(struct budget *budget, const struct shm_host *host);

/* After every segment has been closed. */
void shm_reader_destroy(struct shm_reader *shm);

/* NULL if the address is not that of a segment of this user's. Its first writer rings the bell, which may be NULL. */
struct shm_segment *shm_segment_open(struct shm_reader *shm, struct segment_address address, const struct bell *bell);

/* Reads what is left. Regions that are still open end now. Takes NULL. */
void shm_segment_close(struct shm_reader *shm, struct shm_segment *segment);

/* Cheap. Says whether shm_reader_read has work that cannot wait, and sets how soon to poll again. */
bool shm_reader_poll(struct shm_reader *shm, int64_t *interval_ns);
void shm_reader_read(struct shm_reader *shm, int64_t until_ns);

/* Reads every ring, and records the time so far of what is still under way. */
void shm_reader_catch_up(struct shm_reader *shm, int64_t until_ns);

/* Takes NULL. */
bool shm_segment_has_waiting_regions(const struct shm_segment *segment);

/* If the thread was in a waiting region at `time_ns`, gives the site for its CPU time there. It may seal the batch. */
bool shm_segment_waiting_site(struct shm_segment *segment, uint32_t tid, int64_t time_ns, uint32_t *site);

/* Reads an ended thread's last records. Call before the host forgets the thread. */
void shm_segment_end_thread(struct shm_segment *segment, uint32_t tid, int64_t ended_ns);
