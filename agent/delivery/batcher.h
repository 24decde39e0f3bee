/* Turns a source's records into batches.
 *
 * Records of one thread and site, or of one device and kernel, are summed until the batch is sealed. That is also how
 * an agent outlasts an outage: it does not seal, and the open batch grows coarser instead of larger.
 *
 * Names become ids, which hold for the selected job and node. When the name tables have grown large, sealing empties
 * them: a source either looks its names up for every record, which is one hash, or keeps ids for as long as
 * batcher_generation stays the same.
 */
#pragma once

#include "agent/classify/naming.h"
#include "agent/delivery/counter_set.h"
#include "proto/batch.h"
#include "proto/call_tree.h"
#include "proto/gauges.h"
#include "proto/positions.h"
#include "proto/processes.h"

/* A record with this site has no function: its counters are the thread's or the job's alone, and its weight only says
 * where a thread ran. */
#define SITE_NONE UINT32_MAX

/* The ids of functions, the leaf first. An incomplete stack hangs under (incomplete), as does one that is too deep. */
struct stack {
    const uint32_t *sites;
    size_t depth;
    bool is_complete;
};

struct thread_record {
    uint32_t thread, site;
    bool has_cpu;
    uint32_t cpu;
    uint64_t weight; /* in the job's unit; 0 for counters alone */
    struct counter_values counts;
    const struct stack *stack; /* NULL if none was taken. Its leaf is `site`. */
};

struct dispatch_record {
    uint32_t device, kernel;
    bool counters_only; /* of a dispatch that another record counts */
    bool has_duration;
    uint64_t duration_ns;
    struct counter_values counts;
    uint64_t calls, min_ns, max_ns; /* if the record is the sum of several dispatches; else 0 */
};

/* Up to MAP_MANY_MAX dispatches with a duration and nothing else. */
struct timed_calls {
    const uint32_t *devices, *kernels;
    const uint64_t *durations_ns;
    size_t count;
};

/* A site's weight on threads that are not known one by one. */
struct summary_record {
    uint32_t site;
    uint64_t weight;  /* over all threads; 0 for counters alone */
    uint64_t threads; /* 0 if the spread, which the next three describe, is unknown */
    uint64_t max, deviation;
    double share_deviation_pct;
    struct counter_values counts;
    const struct stack *stack; /* as in a thread record */
};

struct batcher;

struct batcher *batcher_create(struct budget *budget);
void batcher_destroy(struct batcher *batcher);

/* Sets the category rules; the first that matches a site wins. They must outlast the batcher. */
void batcher_set_rules(struct batcher *batcher, struct word_list rules);
struct word_list batcher_rules(const struct batcher *batcher);

/* For batches that never leave the process: they are not compressed, and they and the tables of names grow with
 * the process's `memory`. */
void batcher_keep_local(struct batcher *batcher, size_t memory);

/* Selects the job and node for the following calls. Switching is cheap. Longer labels than the protocol's are cut. */
void batcher_select(struct batcher *batcher, struct text job, struct text node);

/* Sets the selected job's run facts. If its weights are not nanoseconds, call this before adding records. */
void batcher_describe_run(struct batcher *batcher, const struct run_facts *facts);
void batcher_describe_cpu(struct batcher *batcher, const struct cpu_place *cpu);

/* Finds a site by its key alone, which saves working out its name. */
bool batcher_find_site(const struct batcher *batcher, uint64_t key, uint32_t *id);

/* Returns the site's id. It is resent if a later call adds `source`. A loop gets its parent's category. */
uint32_t batcher_site(struct batcher *batcher, const struct site *site);

/* As batcher_site, for a frame above a stack's leaf. Callers give way to the functions that have the time: when a batch
 * is short of room this returns SITE_NONE, and the stack is incomplete from there. */
uint32_t batcher_caller_site(struct batcher *batcher, const struct site *site);

/* Each returns the site id for a raw name, which it demangles and classifies. A known name costs one hash. */
uint32_t batcher_function(struct batcher *batcher, struct text module, struct text symbol);
uint32_t batcher_kernel(struct batcher *batcher, struct text raw_name);
/* batcher_kernel for 1 to MAP_MANY_MAX names, faster. It stops once a new name has filled the batch, and returns how
 * many ids it has set. */
size_t batcher_kernels(struct batcher *batcher, const struct text *raw_names, size_t count, uint32_t *ids);
/* As naming_function, for a source that adds a key or a source line before it calls batcher_site. */
struct site batcher_name_function(struct batcher *batcher, struct text module, struct text symbol);
/* Says that the function which was sent with `key` on the selected node has turned out to be the function `site`. The
 * source sends no more records for that key. */
void batcher_merge_site(struct batcher *batcher, uint64_t key, uint32_t site);

/* Returns the thread's id. The thread is resent if anything that is said of it changes. */
uint32_t batcher_thread(struct batcher *batcher, const struct thread *thread);
/* Returns the device's id. `rank`, which may be NULL, is stored only for a new device. */
uint32_t batcher_device(struct batcher *batcher, struct text name, const uint32_t *rank);

/* `site` is a function, a loop or a region. */
enum category batcher_site_category(const struct batcher *batcher, uint32_t site);

uint64_t batcher_generation(const struct batcher *batcher);

void batcher_add_thread(struct batcher *batcher, const struct thread_record *record);
void batcher_add_dispatch(struct batcher *batcher, const struct dispatch_record *record);
void batcher_add_calls(struct batcher *batcher, const struct timed_calls *calls);
void batcher_add_summary(struct batcher *batcher, const struct summary_record *record);

/* A thread's time off the CPU. The category of the call site gives the state; without one it is `blocked`. `stack` may
 * be NULL. */
void batcher_add_sleep(struct batcher *batcher, uint32_t thread, uint32_t call, const struct stack *stack,
                       uint64_t time_ns);
void batcher_add_runqueue(struct batcher *batcher, uint32_t thread, uint64_t time_ns);

/* Says who a process is, or how it ended; its gauges count only after this. False if the batch has no room now. */
bool batcher_describe_process(struct batcher *batcher, const struct process_facts *process);

/* Readings of one gauge in one batch are averaged, and the last stands as its value. For a device, the subject is the
 * id from batcher_device. */
void batcher_add_reading(struct batcher *batcher, const struct reading *reading);

/* False if the batch has no room now. */
bool batcher_set_position(struct batcher *batcher, uint32_t thread, const struct thread_position *position);

/* Says that the job got on at that time, and so did not hang before it. */
void batcher_note_progress(struct batcher *batcher, int64_t time_ns);

/* Counts lost records, or other units, in the ledger of the stream's job, if it has just one. Equal causes are summed,
 * so put no line number in `cause`. */
void batcher_add_loss(struct batcher *batcher, enum loss_kind kind, const char *cause, uint64_t count);
void batcher_add_loss_of(struct batcher *batcher, enum loss_kind kind, enum loss_unit unit, const char *cause,
                         uint64_t count);

/* While muted, records and losses are dropped. A source replays what was already delivered this way. */
void batcher_mute(struct batcher *batcher, bool muted);

/* Whether it has ever been given a stack, a call site or time off the CPU, which the first release does not take. */
bool batcher_needs_downgrade(const struct batcher *batcher);

/* Records added since the last seal. */
uint64_t batcher_record_count(const struct batcher *batcher);

/* Whether to seal now. A source that can wait checks every few records. If a batch grows to three times this size,
 * weight on new names is merged into (other), cold frames are merged into their callers, and the ledger says so. */
bool batcher_is_full(const struct batcher *batcher);

/* Appends the open batch to `frame` and starts the next. The header's `forget` is the batcher's to set. A selected job
 * and node cover the header's interval even if they have no records. */
void batcher_seal(struct batcher *batcher, const struct batch_header *header, struct buffer *frame);

/* Has the next seal empty the name tables, for a receiver that is short of memory. */
void batcher_renew_names(struct batcher *batcher);

/* Drops the open batch and all ids, for a receiver that has lost track. Jobs keep their facts. */
void batcher_restart(struct batcher *batcher);
