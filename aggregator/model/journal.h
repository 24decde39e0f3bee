/* Cells in the order of their arrival, on their way into a sheet. Appending costs a store; sorting and packing wait
 * until there are enough cells to pay for rewriting the sheet. */
#ifndef AGGREGATOR_MODEL_JOURNAL_H
#define AGGREGATOR_MODEL_JOURNAL_H

#include "aggregator/model/sheet.h"

struct journal_cell {
    uint64_t key; /* the row's, with the lane in its low bits */
    uint64_t value;
};

typedef ARRAY(struct journal_cell) journal_cells;

/* `{.budget = budget, .sheet = sheet}` is a new one, which owns that sheet. */
struct journal {
    struct budget *budget;
    struct sheet *sheet;
    journal_cells cells;
    uint64_t weight_scale; /* divides every cell of thread time, a site or placement; 0 if there is none */
};

/* For rows whose lanes are threads, `lane` is the thread's number and the block follows from it. */
static inline uint64_t journal_key(uint64_t row_key, uint32_t lane)
{
    return row_key | (uint64_t)lane << 1;
}

/* Spares a journal from growing step by step to about so many cells. */
void journal_expect(struct journal *journal, size_t count);

/* Room for `count` cells, which the caller fills. For weights it also tells journal_note_scale. */
struct journal_cell *journal_extend(struct journal *journal, size_t count);
void journal_note_scale(struct journal *journal, uint64_t scale);

void journal_add(struct journal *journal, uint64_t row_key, uint32_t lane, uint64_t value);
void journal_add_wide(struct journal *journal, uint64_t row_key, uint32_t lane, struct wide value);

/* Brings every cell into the sheet, and gives the journal's own memory back. */
void journal_close(struct journal *journal);

/* The same, but memory of a usual size goes to `spare`, with which another journal can start. */
void journal_close_into(struct journal *journal, journal_cells *spare);

#endif
