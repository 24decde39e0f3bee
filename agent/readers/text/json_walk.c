#include "agent/readers/text/json_walk.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <yajl/yajl_parse.h>

#include "base/array.h"

#define NOWHERE UINT_MAX
#define TOKEN_SIZE_MAX (4 * MIB)
enum { DEPTH_MAX = 64 };

/* A path's children are a list, so that a key is compared with few others. */
struct node {
    unsigned first_child, next_sibling;
    struct text key;
};

struct json_walk {
    struct budget *budget;
    const struct json_visitor *visitor;
    void *context;
    yajl_handle parser;
    struct node *nodes;

    unsigned path; /* of the next value */
    unsigned open[DEPTH_MAX];
    size_t depth;

    uint64_t offset;
    size_t token_size; /* bytes fed since a key or a value last ended */
    int status;
    struct error *error;
};

/* yajl's callbacks return whether to go on. */
static int on_value(struct json_walk *walk, const char *bytes, size_t length)
{
    walk->token_size = 0;
    if (walk->path == NOWHERE)
        return true;
    walk->status = walk->visitor->value(walk->context, walk->path, (struct text){bytes, length}, walk->error);
    return walk->status == 0;
}

static int on_number(void *walk, const char *digits, size_t length)
{
    return on_value(walk, digits, length);
}

static int on_string(void *walk, const unsigned char *bytes, size_t length)
{
    return on_value(walk, (const char *)bytes, length);
}

static int on_key(void *state, const unsigned char *bytes, size_t length)
{
    struct json_walk *walk = state;
    unsigned parent = walk->open[walk->depth - 1];
    unsigned path = parent == NOWHERE ? NOWHERE : walk->nodes[parent].first_child;
    while (path != NOWHERE && !text_equals(walk->nodes[path].key, (struct text){(const char *)bytes, length}))
        path = walk->nodes[path].next_sibling;
    walk->path = path;
    walk->token_size = 0;
    return true;
}

static int on_start(void *state)
{
    struct json_walk *walk = state;
    if (walk->depth == DEPTH_MAX) {
        walk->status = error_set(walk->error, E2BIG, "the JSON is nested more than %d deep", DEPTH_MAX);
        return false;
    }
    walk->open[walk->depth++] = walk->path;
    return true;
}

static int on_array_end(void *state)
{
    struct json_walk *walk = state;
    walk->path = walk->open[--walk->depth];
    return true;
}

static int on_object_end(void *state)
{
    struct json_walk *walk = state;
    on_array_end(walk);
    if (walk->path != NOWHERE)
        walk->status = walk->visitor->object_end(walk->context, walk->path, walk->error);
    return walk->status == 0;
}

static const yajl_callbacks callbacks = {
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_start,
    .yajl_map_key = on_key,
    .yajl_end_map = on_object_end,
    .yajl_start_array = on_start,
    .yajl_end_array = on_array_end,
};

static void *allocate(void *budget, size_t size)
{
    return budget_alloc(budget, size);
}

static void *resize(void *budget, void *memory, size_t size)
{
    return budget_resize(budget, memory, size);
}

static void release(void *budget, void *memory)
{
    budget_free(budget, memory);
}

struct json_walk *json_walk_create(struct budget *budget, const struct json_visitor *visitor, void *context)
{
    struct json_walk *walk = budget_alloc(budget, sizeof *walk);
    *walk = (struct json_walk){.budget = budget, .visitor = visitor, .context = context, .path = JSON_ROOT};
    walk->nodes = budget_alloc(budget, visitor->path_count * sizeof *walk->nodes);
    for (size_t path = 0; path < visitor->path_count; path++)
        walk->nodes[path] = (struct node){NOWHERE, NOWHERE, text_of(visitor->paths[path].key)};
    for (unsigned path = JSON_ROOT + 1; path < visitor->path_count; path++) {
        struct node *parent = &walk->nodes[visitor->paths[path].parent];
        walk->nodes[path].next_sibling = parent->first_child;
        parent->first_child = path;
    }
    walk->parser = yajl_alloc(&callbacks, &(yajl_alloc_funcs){allocate, resize, release, budget}, walk);
    yajl_config(walk->parser, yajl_dont_validate_strings, true);
    yajl_config(walk->parser, yajl_allow_multiple_values, true);
    return walk;
}

void json_walk_destroy(struct json_walk *walk)
{
    if (!walk)
        return;
    yajl_free(walk->parser);
    budget_free(walk->budget, walk->nodes);
    budget_free(walk->budget, walk);
}

int json_walk_feed(struct json_walk *walk, struct text chunk, struct error *error)
{
    walk->error = error;
    walk->token_size += chunk.length;
    if (walk->token_size > TOKEN_SIZE_MAX)
        return error_set(error, E2BIG, "a JSON value is longer than %zu MiB", TOKEN_SIZE_MAX / MIB);
    if (yajl_parse(walk->parser, (const unsigned char *)chunk.bytes, chunk.length) == yajl_status_ok) {
        walk->offset += chunk.length;
        return 0;
    }
    if (walk->status < 0)
        return walk->status;
    unsigned char *cause = yajl_get_error(walk->parser, false, NULL, 0);
    error_format(error, "at byte %" PRIu64 ", JSON %.*s What came before it is counted",
                 walk->offset + yajl_get_bytes_consumed(walk->parser), (int)strcspn((char *)cause, "\n"), cause);
    yajl_free_error(walk->parser, cause);
    return -EINVAL;
}

int json_walk_end(struct json_walk *walk, struct error *error)
{
    if (walk->depth)
        return error_set(error, EINVAL, "the JSON is cut short after %" PRIu64 " bytes; what came before is counted",
                         walk->offset);
    return 0;
}
