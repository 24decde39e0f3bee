/* Private to parser.c and parser_cut_lines.c. */
#pragma once

#include <errno.h>

#include "agent/files/parser.h"

/* -ESTALE is for changes in the file alone. */
static inline int reader_failed(int status)
{
    return status == -ESTALE ? -EINVAL : status;
}

void parser_mute(struct parser *parser, bool muted);
void parser_flush_reader_fully(struct parser *parser);

/* Keeps the first line of the latest record, for the tail. */
void parser_keep_row(struct parser *parser, struct text row);

bool parser_takes_fingerprints(const struct parser *parser);

/* Applies the lead just before the first row. Returns how much of `text` may be fed. */
struct text parser_meet_lead(struct parser *parser, struct text text);

/* Adds the start of `text` to the cut line, and feeds that line once it is whole. */
int parser_complete_cut_line(struct parser *parser, struct text text, struct error *error);
