/* The text view of what aggregator/model/comparison.h makes. */
#ifndef CLI_VIEWS_COMPARISON_H
#define CLI_VIEWS_COMPARISON_H

#include <stdio.h>

#include "proto/message.h"

void text_write_comparison(FILE *file, const msgpack_object *comparison);

#endif
