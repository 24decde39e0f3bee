/* The files that sampled code comes from, and the sites of their functions.
 *
 * Naming takes three steps, so that a file is searched once for many samples: module_want for each sample, then
 * modules_resolve, then module_site for each. */
#pragma once

#include "agent/delivery/batcher.h"

struct modules;
struct module;

struct modules *modules_create(struct budget *budget);

/* Release every module first. */
void modules_destroy(struct modules *modules);

/* The module that process `pid` has mapped, as the kernel describes it. Code without a file has inode 0. The caller
 * holds it until module_release. */
struct module *modules_get(struct modules *modules, uint32_t pid, const char *path, uint64_t device, uint64_t inode);
void module_hold(struct module *module);
void module_release(struct module *module);

/* Queues a file offset for modules_resolve. Hold the module until module_site. */
void module_want(struct modules *modules, struct module *module, uint32_t pid, uint64_t offset);
void modules_resolve(struct modules *modules);

/* How the built-in rules classify a function. */
struct code_kind {
    enum category category;
    const char *polling_call; /* as polling_call_of */
};
struct code_kind module_kind(const struct module *module, uint64_t offset);

/* The site's id in the batcher's selected job. A NULL module stands for an address that is in none. */
uint32_t module_site(const struct module *module, uint64_t offset, struct batcher *batcher);

/* The code of a function. */
struct code_range {
    uint64_t identity, file; /* hashes of the function and of its file's version */
    uint64_t from, to;       /* offsets in the file */
};

/* Fills `range` with the function at `offset`; false if unknown. */
bool module_function(const struct module *module, uint64_t offset, struct code_range *range);

/* The site of a function that module_function knows. Its texts last until the next call on `modules`. */
struct site module_describe(const struct module *module, uint64_t offset, struct batcher *batcher);

struct module_file {
    int descriptor;
    uint32_t pid; /* a process that sees the file at `path` */
    char *path;
};

/* Borrowed, while the module is held. */
struct module_file module_file_of(const struct module *module);

/* Call between rounds: opens new modules' files before they can be deleted, and drops unused modules. */
void modules_tidy(struct modules *modules);

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* of `start`, in the module's file */
    struct module *module;
};

/* The executable mappings of one process; all zeros is empty. The kernel reports no unmapping, so a mapping stays until
 * another replaces it. */
struct address_space {
    ARRAY(struct mapping) mappings; /* sorted and disjoint */
};

/* Adds a mapping, taking over its module reference. */
void address_space_map(struct budget *budget, struct address_space *space, struct mapping mapping);

/* Adds the mappings in /proc/PID/maps. */
void address_space_load(struct budget *budget, struct address_space *space, struct modules *modules, uint32_t pid);

/* `copy` must be empty. */
void address_space_copy(struct budget *budget, struct address_space *copy, const struct address_space *space);

const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
void address_space_clear(struct budget *budget, struct address_space *space);
