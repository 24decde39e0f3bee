/* The hash of a growing text, and of some of its prefixes.
 *
 * A mark is the hash of the text up to a line end. The first lines have one each, and after those there is one whenever
 * the text has grown by a sixteenth. Equal texts get their marks at equal offsets, so some 250 marks show how much of a
 * gigabyte another text shares, without the gigabyte. */
#pragma once

#include "base/array.h"
#include "base/text.h"

typedef ARRAY(uint32_t) mark_list;

struct digest {
    struct budget *budget;
    struct XXH3_state_s *state;
    uint64_t offset;
    uint64_t first_line_size;  /* does not count as growth, since a header can be far longer than the rows */
    uint64_t next_mark_offset; /* the first line end from here on gets a mark */
    mark_list marks;
};

struct digest digest_make(struct budget *budget);

/* Accepts a zeroed digest. */
void digest_free(struct digest *digest);

/* Adds the text as far as the next mark, and returns how much that was. */
size_t digest_add_to_mark(struct digest *digest, struct text text);
void digest_add(struct digest *digest, struct text text);

uint64_t digest_hash(const struct digest *digest);
