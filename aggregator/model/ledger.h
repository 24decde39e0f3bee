/* What was counted, and what could not be: how much of what, why, and in which job. */
#pragma once

#include "proto/records.h"

/* Initialize as `{.budget = budget}`. */
struct ledger {
    struct budget *budget;
    struct wide records;
    uint64_t revision;         /* grows with each loss */
    ARRAY(struct loss) losses; /* oldest first; the ledger owns their texts */
};

void ledger_add(struct ledger *ledger, struct loss loss);

/* Writes the snapshot's `ledger`, with the losses of `job` and of no job, or with all if `job` is empty. `pending` is
 * NULL, or a further loss that may yet be made good. */
void ledger_pack(const struct ledger *ledger, struct packer *packer, struct text job, const struct loss *pending);

void ledger_free(struct ledger *ledger);
