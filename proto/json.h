/* msgpack as JSON, value for value. */
#pragma once

#include <stdio.h>

#include "proto/message.h"

/* Writes the document as one line. Strings are valid UTF-8, safe for a terminal. */
void json_write_line(FILE *file, const msgpack_object *document);

/* Integers of any size are exact, and other numbers have the fewest digits that read back the same. False, with nothing
 * written, for what is no number or not finite. */
bool json_write_number(FILE *file, const msgpack_object *value);

void json_write_value(FILE *file, const msgpack_object *value);
void json_write_string(FILE *file, struct text text);
