/* The text view of what viewer/comparison.h makes. */
#ifndef VIEWER_TEXT_COMPARISON_H
#define VIEWER_TEXT_COMPARISON_H

#include <stdio.h>

#include "proto/message.h"

void text_write_comparison(FILE *file, const msgpack_object *comparison);

#endif
