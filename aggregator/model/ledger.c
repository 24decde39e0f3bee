#include "aggregator/model/ledger.h"

enum { CAUSE_COUNT_MAX = 64 };

void ledger_note(struct ledger *ledger, enum loss_kind kind, struct text cause, uint64_t count)
{
    char valid[LABEL_LENGTH_MAX + 1];
    text_write_valid(valid, text_head(cause, LABEL_LENGTH_MAX));
    array_each (known, &ledger->causes) {
        if (known->kind == kind && strcmp(known->cause, valid) == 0) {
            known->count += MIN(count, UINT64_MAX - known->count);
            return;
        }
    }
    if (ledger->causes.count >= CAUSE_COUNT_MAX && !text_is(cause, OTHER_CAUSES))
        ledger_note(ledger, kind, TEXT(OTHER_CAUSES), count);
    else if (count)
        *array_push(ledger->budget, &ledger->causes) =
            (struct ledger_cause){kind, text_copy(ledger->budget, text_of(valid)), count};
}

void ledger_read_causes(struct ledger *ledger, struct checker *checker, const msgpack_object *list)
{
    each_item (item, list) {
        enum loss_kind kind = check_choice(checker, item, "kind", loss_kind_names, LOSS_KIND_COUNT, REQUIRED);
        struct text cause = check_text(checker, item, "cause", LABEL_LENGTH_MAX);
        uint64_t count = check_uint(checker, item, "count", 1);
        if (ledger)
            ledger_note(ledger, kind, cause, count);
    }
}

void ledger_pack_causes(const struct ledger *ledger, struct packer *packer)
{
    array_each (known, &ledger->causes)
        loss_pack(packer, known->kind, known->cause, known->count);
}

struct wide ledger_total(const struct ledger *ledger, enum loss_kind kind)
{
    struct wide total = {0};
    array_each (known, &ledger->causes)
        wide_add(&total, wide_of(known->kind == kind ? known->count : 0));
    return total;
}

void ledger_free(struct ledger *ledger)
{
    array_each (known, &ledger->causes)
        budget_free(ledger->budget, known->cause);
    array_free(ledger->budget, &ledger->causes);
}
