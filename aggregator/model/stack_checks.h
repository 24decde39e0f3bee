/* What a part's tables of stacks must agree with in its other tables and its definitions. */
#pragma once

#include "aggregator/model/stream_table.h"
#include "proto/table.h"

/* Checks that frames are functions, and that no thread has more weight in stacks than in functions. table_read has
 * checked the tables against `name_counts`. `ids` is NULL if there are none, or they are void. */
void stacks_check(struct budget *budget, struct checker *checker, const msgpack_object *part, const struct id_map *ids,
                  struct part_tables tables, const size_t name_counts[NAME_KIND_COUNT]);
