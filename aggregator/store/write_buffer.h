/* Cells in the order of their arrival, on their way into a sorted run. Appending costs a store; sorting and packing
 * wait until there are enough cells to pay for rewriting the sorted run. */
#pragma once

#include "aggregator/store/sorted_run.h"

struct write_buffer_cell {
    uint64_t key; /* the row's, with the lane in its low bits */
    uint64_t value;
};

typedef ARRAY(struct write_buffer_cell) write_buffer_cells;

/* Initialize as `{.budget = budget, .sorted_run = run}`; it owns the run. */
struct write_buffer {
    struct budget *budget;
    struct sorted_run *sorted_run;
    write_buffer_cells cells;
    uint64_t weight_scale; /* divides every cell whose kind `is_sampled`; 0 if there is none */
};

/* For rows whose lanes are threads, `lane` is the thread's number and the block follows from it. */
static inline uint64_t write_buffer_key(uint64_t row_key, uint32_t lane)
{
    return row_key | (uint64_t)lane << 1;
}

/* Reserves room for about `count` cells. */
void write_buffer_expect(struct write_buffer *write_buffer, size_t count);

/* Appends `count` cells for the caller to fill. For weights, also call write_buffer_note_scale. */
struct write_buffer_cell *write_buffer_extend(struct write_buffer *write_buffer, size_t count);
void write_buffer_note_scale(struct write_buffer *write_buffer, uint64_t scale);

void write_buffer_add(struct write_buffer *write_buffer, uint64_t row_key, uint32_t lane, uint64_t value);
void write_buffer_add_wide(struct write_buffer *write_buffer, uint64_t row_key, uint32_t lane, struct wide value);

/* For a kind that `is_sampled`, or a site's total; `scale` divides the value. */
static inline void write_buffer_add_sampled(struct write_buffer *write_buffer, uint64_t row_key, uint32_t lane,
                                            struct wide value, uint64_t scale)
{
    write_buffer_cells *cells = &write_buffer->cells;
    if (value.high)
        write_buffer_add_wide(write_buffer, row_key, lane, value);
    else if (cells->count < cells->capacity)
        cells->items[cells->count++] = (struct write_buffer_cell){write_buffer_key(row_key, lane), value.low};
    else
        write_buffer_add(write_buffer, row_key, lane, value.low);
    if (write_buffer->weight_scale != scale)
        write_buffer_note_scale(write_buffer, scale);
}

/* Moves all cells into the sorted run. */
void write_buffer_flush(struct write_buffer *write_buffer);

/* Flushes, and frees the buffer. */
void write_buffer_close(struct write_buffer *write_buffer);

/* As write_buffer_close, but a buffer of a usual size goes to `spare`, for the next write buffer to start with. */
void write_buffer_close_into(struct write_buffer *write_buffer, write_buffer_cells *spare);
