/* What was counted, and what could not be and why. */
#ifndef AGGREGATOR_MODEL_LEDGER_H
#define AGGREGATOR_MODEL_LEDGER_H

#include "proto/records.h"

struct ledger_cause {
    enum loss_kind kind;
    char *cause;
    uint64_t count;
};

/* `{.budget = budget}` is a clean one. */
struct ledger {
    struct budget *budget;
    struct wide records;
    ARRAY(struct ledger_cause) causes;
};

void ledger_note(struct ledger *ledger, enum loss_kind kind, struct text cause, uint64_t count);

/* Adds a list of causes in the form that batches, snapshots and checkpoints share. With no ledger, only checks it. */
void ledger_read_causes(struct ledger *ledger, struct checker *checker, const msgpack_object *list);
void ledger_pack_causes(const struct ledger *ledger, struct packer *packer);

struct wide ledger_total(const struct ledger *ledger, enum loss_kind kind);
void ledger_free(struct ledger *ledger);

#endif
