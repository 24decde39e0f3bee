/* Finds how much of a file's start matches text that was already counted.
 *
 * The content's bookmark and marks decide, unless the file ends or differs between two marks. Then the file is compared
 * byte by byte with the content's origin, provided that the marks show the origin to be unchanged. */
#pragma once

#include "agent/files/byte_stream.h"
#include "agent/files/contents.h"

enum overlap_state {
    OVERLAP_BUSY,
    OVERLAP_HOLED,   /* it has come to bytes that are NUL for now */
    OVERLAP_DIFFERS, /* somewhere after `file.shared` */
    OVERLAP_SHORTER, /* the file ends early, and has all the marks up to there */
    OVERLAP_EQUAL,
    OVERLAP_LONGER,
};

/* One pass through a file, with the hash of what it has consumed. */
struct overlap_pass {
    struct byte_stream *bytes;
    struct digest digest;
    struct bookmark shared; /* the last line end up to which the text is known to be the content's */
};

struct overlap {
    struct overlap_pass file;
    uint64_t branch;        /* the hash to the end of the line after the last shared mark; 0 until that is reached */
    uint64_t branch_offset; /* the end of that line */
    uint64_t doubt_offset;  /* unless it is 0, the text from `file.shared` to here may or may not be the content's */

    struct byte_stream_options options;
    bool wants_exact_offset;
    enum overlap_state verdict;       /* of the marks; OVERLAP_BUSY until they have one */
    struct overlap_pass origin, twin; /* the twin is the file once more, read in step with the origin */
    struct location origin_location;
    bool has_twin_ended, has_twin_differed;
};

/* Call overlap_close even on failure. `overlap` must not move. */
int overlap_open(struct overlap *overlap, struct budget *budget, const struct location *location, bool may_grow,
                 bool wants_exact_offset, struct error *error);
void overlap_close(struct overlap *overlap);

/* Runs one step, and returns an enum overlap_state. `content` must not change between calls. */
int overlap_advance(struct overlap *overlap, const struct content *content, struct error *error);
