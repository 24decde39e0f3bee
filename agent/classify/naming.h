/* What functions and kernels are called, and what kind of work they do. Every source names its sites here, so that
 * they all agree. */
#ifndef AGENT_CLASSIFY_NAMING_H
#define AGENT_CLASSIFY_NAMING_H

#include "agent/delivery/batcher.h"
#include "base/buffer.h"

#define UNNAMED_SITE_NAME "(unnamed)"

/* A module's file name, without the Unix or Windows directory before it or " (deleted)" after it. */
struct text module_short_name(struct text path);

/* Appends the symbol, demangled if it is C++. A suffix such as "@plt" stays. */
void demangle(struct text symbol, struct buffer *name);

struct naming;

struct naming *naming_create(struct budget *budget);
void naming_destroy(struct naming *naming);

/* A function's site, demangled and classified, for a source that adds a key or a source line of its own. Its texts
 * last until the next call, and no longer than `module`. */
struct site naming_describe_function(struct naming *naming, struct text module, struct text symbol);

/* These take names as the profiler wrote them and give the site's id in the batcher's selected job and node. They are
 * meant to be called for every record: a name that was seen before costs one hash. */
uint32_t naming_function(struct naming *naming, struct batcher *batcher, struct text module, struct text symbol);
uint32_t naming_kernel(struct naming *naming, struct batcher *batcher, struct text raw_name);

#endif
