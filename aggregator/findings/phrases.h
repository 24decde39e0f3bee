/* How findings name their culprits. */
#ifndef AGGREGATOR_FINDINGS_PHRASES_H
#define AGGREGATOR_FINDINGS_PHRASES_H

#include "aggregator/query/rollup.h"
#include "base/buffer.h"

enum { NAME_WIDTH = 40 };

/* The levels at which load is compared. A member is an index into the rollup's array for its level. */
enum level { LEVEL_NODE, LEVEL_RANK, LEVEL_THREAD, LEVEL_DEVICE, LEVEL_COUNT };
extern const char *const level_nouns[LEVEL_COUNT];

const struct peers *level_peers(const struct rollup *rollup, enum level level);
size_t level_size(const struct rollup *rollup, enum level level);

/* NAN for a member that has no part in the balance. */
double member_load(const struct rollup *rollup, enum level level, size_t member);

/* A hash that is the same in every rollup of a job. */
uint64_t member_identity(const struct rollup *rollup, enum level level, size_t member);

/* "node07", "rank 3 on node07", "rank 3 thread 12", "node07 gpu 2". A job's only node is not named. */
void say_member(struct buffer *text, const struct rollup *rollup, enum level level, size_t member);
void say_site(struct buffer *text, const struct site_entry *site);

/* ", as do 2 more ranks", or nothing for 0. `verb` is "do" or "are". */
void say_others(struct buffer *text, const char *verb, size_t count, const char *noun);

#endif
