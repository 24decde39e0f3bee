/* Picks values out of a stream of JSON by their paths, in bounded memory. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum { JSON_ROOT = 0 };

/* A path is an index into a table of these, whose first row is the root's and is unused. An array's elements have the
 * path of the array. Values on any other path are skipped. */
struct json_path {
    unsigned parent;
    const char *key;
};

/* Each returns 0, or a negative errno that ends the walk. */
struct json_visitor {
    const struct json_path *paths;
    size_t path_count;
    int (*value)(void *context, unsigned path, struct text value, struct error *error); /* a string or a number */
    int (*object_end)(void *context, unsigned path, struct error *error);
};

struct json_walk;

struct json_walk *json_walk_create(struct budget *budget, const struct json_visitor *visitor, void *context);
void json_walk_destroy(struct json_walk *walk);

/* Parses a chunk. Documents may follow one another. */
int json_walk_feed(struct json_walk *walk, struct text chunk, struct error *error);

/* Fails if the input stopped inside a document. */
int json_walk_end(struct json_walk *walk, struct error *error);
