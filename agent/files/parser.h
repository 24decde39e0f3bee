/* One pass through a file or pipe, which hands its text to the reader of its format.
 *
 * To carry on from a bookmark it reads from the start with the batcher muted, which brings any reader back to the state
 * that it was in, and shows on the way whether the file is still the same. */
#ifndef AGENT_FILES_PARSER_H
#define AGENT_FILES_PARSER_H

#include "agent/files/bookmark.h"
#include "agent/files/head.h"

/* Its owner sets the first group of fields, and the budget of `cut`. It must not move afterwards. */
struct parser {
    struct input input;
    struct head head;     /* as it was found before; all zeros for a pipe, whose format the parser finds */
    struct text header;   /* for a continuation; must outlast the parser */
    struct bookmark goal; /* of the replay */
    struct byte_stream *bytes;

    void *reader;
    enum byte_stream_state bytes_state;
    int64_t fed_ns; /* when the reader last had something new */
    bool is_last_look, expects_more;

    uint64_t flush_offset, flush_steps;
    bool is_flushing;

    struct buffer cut; /* LINE_PADDING and the latest line, if that had no end */
    bool was_cut_counted;
    bool counts_cut_line; /* its owner's answer to PARSER_CUT */
};

void parser_free(struct parser *parser);

enum parser_state {
    PARSER_BUSY,
    PARSER_STARVED, /* until there are more bytes */
    PARSER_PACED,   /* until `input.pacer.due_ns` */
    PARSER_CUT,     /* all that is left of a file is a line without a newline, which may be half written */
    PARSER_ENDED,
};

/* Does a little work, less if the batcher fills, and returns an enum parser_state. Fails with -ESTALE if the file does
 * not fit its head or the goal, or has changed other than by growing. */
int parser_advance(struct parser *parser, struct error *error);

/* Has a growing file end where its bytes do now, and stops pacing. With `expects_more`, a last line that is unfinished
 * and malformed is not reported. */
void parser_begin_last_look(struct parser *parser, bool expects_more);

/* Has the reader of a growing format add what it holds back, as a pause would. */
void parser_flush(struct parser *parser);

/* The same for a file that can no longer be read as it was, after handing over its unfinished last line. */
void parser_break_off(struct parser *parser);

/* Whether, once starved, it has nothing more to do until the file changes. */
bool parser_is_idle(const struct parser *parser);

/* Whether, once starved, it has left an unfinished line or a hole. */
bool parser_has_leftovers(const struct parser *parser);

/* Whether it has come to its goal, and so found the file to be the same. */
bool parser_has_caught_up(const struct parser *parser);

/* Without the turn and sender. */
struct bookmark parser_bookmark(struct parser *parser);

#endif
