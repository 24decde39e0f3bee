/* Finds how much of a file's text is a content that has been counted, from the bookmark and marks of that content. */
#ifndef AGENT_FILES_OVERLAP_H
#define AGENT_FILES_OVERLAP_H

#include "agent/files/byte_stream.h"
#include "agent/files/contents.h"

enum overlap_state {
    OVERLAP_BUSY,
    OVERLAP_HOLED,   /* it has come to bytes that are NUL for now */
    OVERLAP_DIFFERS, /* somewhere after `shared` */
    OVERLAP_SHORTER, /* the file ends early, and has all the marks up to there */
    OVERLAP_EQUAL,
    OVERLAP_LONGER,
};

struct overlap {
    struct byte_stream *bytes;
    struct digest digest;
    struct bookmark shared; /* at the last mark that both have */
    uint64_t branch;        /* the hash to the end of the line after that; 0 until it is reached */
};

/* It is to be closed even if this fails. */
int overlap_open(struct overlap *overlap, struct budget *budget, const struct location *location, bool may_grow,
                 struct error *error);

/* Takes one that is all zeros too, and leaves it so. */
void overlap_close(struct overlap *overlap);

/* Does a little work, and returns an enum overlap_state. The content must stay the same from call to call. */
int overlap_advance(struct overlap *overlap, const struct content *content, struct error *error);

#endif
