#include "aggregator/model/ledger.h"

#define EARLIER_JOBS "(earlier jobs)"

enum { CAUSES_PER_JOB_MAX = 64, CAUSES_MAX = 256 };

static void free_texts(struct budget *budget, struct loss loss)
{
    budget_free(budget, (char *)loss.cause.bytes);
    budget_free(budget, (char *)loss.job.bytes);
}

/* Makes room by moving the oldest losses of other jobs under EARLIER_JOBS. */
static void merge_oldest(struct ledger *ledger, struct text kept_job)
{
    for (size_t i = 0; i < ledger->losses.count && ledger->losses.count >= CAUSES_MAX;) {
        struct loss *at = &ledger->losses.items[i], old = *at;
        if (!old.job.length || text_equals(old.job, kept_job) || text_is(old.job, EARLIER_JOBS)) {
            i++;
            continue;
        }
        memmove(at, at + 1, (--ledger->losses.count - i) * sizeof *at);
        ledger_add(ledger, (struct loss){old.kind, old.unit, TEXT(OTHER_CAUSES), old.count, TEXT(EARLIER_JOBS)});
        free_texts(ledger->budget, old);
    }
}

void ledger_add(struct ledger *ledger, struct loss loss)
{
    if (!loss.count)
        return;
    ledger->revision++;
    char cause[LABEL_LENGTH_MAX + 1], job[LABEL_LENGTH_MAX + 1];
    text_write_valid(cause, text_head(loss.cause, LABEL_LENGTH_MAX));
    text_write_valid(job, text_head(loss.job, LABEL_LENGTH_MAX));
    size_t causes_of_job = 0;
    array_each (known, &ledger->losses) {
        if (!text_is(known->job, job))
            continue;
        if (known->kind == loss.kind && known->unit == loss.unit && text_is(known->cause, cause)) {
            known->count += MIN(loss.count, UINT64_MAX - known->count);
            return;
        }
        causes_of_job++;
    }
    if (causes_of_job >= CAUSES_PER_JOB_MAX && strcmp(cause, OTHER_CAUSES) != 0) {
        loss.cause = TEXT(OTHER_CAUSES);
        ledger_add(ledger, loss);
        return;
    }
    if (strcmp(job, EARLIER_JOBS) != 0)
        merge_oldest(ledger, text_of(job));
    loss.cause = text_of(text_copy(ledger->budget, text_of(cause)));
    loss.job = text_of(text_copy(ledger->budget, text_of(job)));
    *array_push(ledger->budget, &ledger->losses) = loss;
}

void ledger_pack(const struct ledger *ledger, struct packer *packer, struct text job, const struct loss *pending)
{
    struct wide sums[LOSS_KIND_COUNT] = {0}, totals[LOSS_KIND_COUNT][LOSS_UNIT_COUNT] = {0};
    pack_map(packer, "ledger");
    pack_wide(packer, "records", ledger->records);
    pack_array(packer, "causes");
    array_each (loss, &ledger->losses) {
        if (job.length && loss->job.length && !text_equals(job, loss->job))
            continue;
        loss_pack(packer, loss);
        wide_add(&sums[loss->kind], wide_of(loss->count));
        wide_add(&totals[loss->kind][loss->unit], wide_of(loss->count));
    }
    if (pending)
        loss_pack(packer, pending);
    pack_end(packer);
    for (enum loss_kind kind = 0; kind < LOSS_KIND_COUNT; kind++)
        pack_wide(packer, loss_kind_names[kind], sums[kind]);
    pack_array(packer, "totals");
    for (enum loss_kind kind = 0; kind < LOSS_KIND_COUNT; kind++) {
        for (enum loss_unit unit = 0; unit < LOSS_UNIT_COUNT; unit++) {
            if (wide_is_zero(totals[kind][unit]))
                continue;
            pack_map(packer, NULL);
            pack_string(packer, "kind", loss_kind_names[kind]);
            pack_string(packer, "unit", loss_unit_names[unit]);
            pack_wide(packer, "count", totals[kind][unit]);
            pack_end(packer);
        }
    }
    pack_end(packer);
    pack_end(packer);
}

void ledger_free(struct ledger *ledger)
{
    array_each (loss, &ledger->losses)
        free_texts(ledger->budget, *loss);
    array_free(ledger->budget, &ledger->losses);
}
