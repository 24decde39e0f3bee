/* Mends what the first release could leave in a checkpoint. */
#pragma once

#include "aggregator/model/ledger.h"
#include "aggregator/store/job.h"

/* The first release could evict threads and leave their rows in a slice that was open. This merges those rows into
 * (other threads), and notes that in `ledger` unless it is NULL. False if the node has no (other threads). */
bool first_release_merge_threads(const struct job *job, struct node *node, struct sorted_run **sorted_run,
                                 struct ledger *ledger);
