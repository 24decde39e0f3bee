#include "aggregator/model/row.h"

#include "base/number.h"
#include "base/vector.h"

void row_add_wide(struct row *row, size_t lane, struct wide value)
{
    if (!row->is_wide)
        memset(row->high, 0, sizeof row->high);
    row->is_wide = true;
    struct wide old = row_at(row, lane);
    value = key_kind(row->key) >= ROW_KERNEL_RANGE ? wide_max(old, value) : wide_sum(old, value);
    row->low[lane] = value.low;
    row->high[lane] = value.high;
    row->mask |= UINT64_C(1) << lane;
}

static void add_packed_with_care(struct row *row, const struct packed_row *packed)
{
    size_t at = 0;
    each_lane (lane, packed->mask) {
        struct wide value = {column_at(packed->low, at), column_at_or(packed->high, at, 0)};
        row_add_wide(row, lane, wide_product(value, packed->scale));
        at++;
    }
}

VECTORISED void row_add_packed(struct row *row, const struct packed_row *packed)
{
    struct column values = packed->low;
    uint64_t mask = packed->mask, scale = packed->scale;
    size_t count = packed->count;
    row->scale = greatest_common_divisor(row->scale, scale);

    uint64_t largest = values.width < 8 ? (UINT64_C(1) << 8 * values.width) - 1 : column_max(values, count);
    if (row->is_wide || packed->high.width || key_kind(row->key) >= ROW_KERNEL_RANGE || scale > UINT32_MAX ||
        __builtin_mul_overflow(largest, scale, &largest) || __builtin_add_overflow(row->bound, largest, &row->bound)) {
        add_packed_with_care(row, packed);
        return;
    }
    uint64_t *restrict sums = row->low;
    uint32_t factor = (uint32_t)scale;
    size_t at = 0;
    row->mask |= mask;
    if (mask == first_lanes(count))
        WITH_FIXED_WIDTH(values, for (; at < count; at++) sums[at] += column_at(values, at) * factor);
    else
        WITH_FIXED_WIDTH(values, each_lane (lane, mask) sums[lane] += column_at(values, at++) * factor);
}

struct wide row_total(const struct row *row, uint64_t mask)
{
    struct wide total = {0};
    if (!row->is_wide && row->bound <= UINT64_MAX / LANE_COUNT) {
        each_lane (lane, row->mask & mask)
            total.low += row->low[lane];
        return total;
    }
    each_lane (lane, row->mask & mask)
        wide_add(&total, row_at(row, lane));
    return total;
}
