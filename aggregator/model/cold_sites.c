#include "aggregator/model/cold_sites.h"

#include "base/number.h"

/* With more ids than so many for each row, going through them costs more than it saves. */
enum { IDS_PER_ROW_MAX = 4 };

static bool has_site_weights(const struct table *table)
{
    return table->kind == TABLE_THREADS && table->heaviest && table->columns[COLUMN_SITE].width;
}

/* The scale that divides all weights, or 0 if they are too few, or could pass 64 bits together. */
static uint64_t common_scale(struct part_tables tables, size_t id_count)
{
    uint64_t scale = 0, bound = 0, most;
    size_t rows = 0;
    for (const struct table *table = tables.first; table < tables.end; table++) {
        if (!has_site_weights(table))
            continue;
        if (__builtin_mul_overflow(table->heaviest, table->rows, &most) || __builtin_add_overflow(bound, most, &bound))
            return 0;
        scale = greatest_common_divisor(table->scale, scale);
        rows += table->rows;
    }
    return rows * IDS_PER_ROW_MAX >= id_count ? scale : 0;
}

struct cold_sites cold_sites_add(const struct id_map *ids, struct part_tables tables, struct write_buffer *write_buffer)
{
    const struct job *job = ids->job;
    const uint32_t *refs = ids->numbers[NAME_SITE].items;
    size_t id_count = ids->numbers[NAME_SITE].count;
    uint64_t scale = job->rule.is_standing ? common_scale(tables, id_count) : 0, total = 0;
    if (!scale)
        return (struct cold_sites){0};

    uint64_t *weights = budget_alloc(job->budget, id_count * sizeof *weights);
    for (const struct table *table = tables.first; table < tables.end; table++)
        if (has_site_weights(table))
            column_sum_by(table->columns[COLUMN_SITE], table->columns[COLUMN_WEIGHT], table->rows, table->scale,
                          weights);
    for (size_t id = 0; id < id_count; id++)
        total += (refs[id] & REF_CLASS) != REF_DETAIL ? weights[id] : 0;

    struct cold_sites cold = {budget_alloc(job->budget, id_count)};
    for (size_t id = 0; id < id_count; id++) {
        uint32_t site = refs[id] >> REF_SHIFT;
        if (!weights[id] || rule_finds_hot(&job->rule, site, weights[id], (double)total))
            continue;
        if (job->catalog.sites.items[site]->kind == SITE_CALL)
            continue; /* its time asleep may make it hot */
        write_buffer_add_sampled(write_buffer, row_key(ROW_SITE_TOTAL, site, 0, 0), TOTAL_WEIGHT, wide_of(weights[id]),
                                 scale);
        cold.is_cold[id] = true;
        cold.count++;
    }
    budget_free(job->budget, weights);
    return cold;
}
