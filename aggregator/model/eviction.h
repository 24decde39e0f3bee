/* Keeps the model within its budget, by giving up detail and never a total. model_make_room calls the steps in order.
 *
 * What the model stores may use EVICT_ABOVE of the budget. The rest is for temporary copies, each of which can be as
 * large as its original: a merged sorted run, an image, the rollup behind a snapshot. */
#ifndef AGGREGATOR_MODEL_EVICTION_H
#define AGGREGATOR_MODEL_EVICTION_H

#include "aggregator/model/ledger.h"
#include "aggregator/model/stream_table.h"

/* Shares of the budget. */
#define EVICT_DOWN_TO 0.33
#define EVICT_SOON_ABOVE 0.39
#define EVICT_ABOVE 0.45
#define REFUSE_ABOVE 0.5
#define PINNED_ABOVE 0.7

/* It borrows its arguments. Free it with budget_free. */
struct eviction;
struct eviction *eviction_create(struct budget *budget, job_list *jobs, struct stream_table *streams,
                                 struct archive *archive, struct ledger *ledger);

bool eviction_is_above(const struct eviction *eviction, double share);

/* Returns whether it is time to evict, and if so frees what can go without any loss. */
bool eviction_begin(struct eviction *eviction, bool has_image, int64_t now_ns);
void eviction_archive_jobs(struct eviction *eviction);

/* Takes detail from the largest job, a level at a time, so that no job can crowd out a smaller one. Returns false if a
 * sweep over very many nodes is under way, which later calls of eviction_begin carry on. */
bool eviction_drop_detail(struct eviction *eviction, int64_t now_ns);
void eviction_end(struct eviction *eviction);

/* True if the last eviction left the model above REFUSE_ABOVE, so that new streams, jobs and nodes are refused. */
bool eviction_has_failed(const struct eviction *eviction);

/* Evicts from a job whose sites, or one of whose nodes' threads, use half of the `count_max` numbers that keys have. */
void eviction_free_numbers(struct eviction *eviction, struct job *job, const struct node *node, size_t count_max,
                           int64_t now_ns);

#endif
