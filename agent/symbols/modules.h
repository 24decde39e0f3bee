/* The files that sampled code comes from, and the sites of their functions.
 *
 * Naming takes three steps, so that a file is searched once for many samples: module_want for each sample, then
 * modules_resolve, then module_site for each. */
#pragma once

#include "agent/classify/stack_rule.h"

struct modules;
struct module;

struct modules *modules_create(struct budget *budget);

/* Allows reading the memory of another user's processes, and the names that they have written for their code. */
void modules_read_others(struct modules *modules);

/* Sets how a process's memory is opened: as procfs_open_memory, which is the default. */
typedef int memory_opener(void *context, uint32_t pid);
void modules_set_opener(struct modules *modules, memory_opener *open_memory, void *context);

/* As procfs_open_memory. Another user's is refused before modules_read_others. */
int modules_open_memory(const struct modules *modules, uint32_t pid);

/* As module_file_open, but a file that is out of reach is copied from the process's memory. */
int modules_open_file(const struct modules *modules, uint32_t pid, const char *path, uint64_t inode);

/* Release every module first. */
void modules_destroy(struct modules *modules);

/* The module that process `pid` has mapped, as the kernel describes it. Code without a file has inode 0, and
 * its offsets are its addresses. The caller holds it until module_release. */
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

/* The same function as a frame of a stack. Its texts last until the next call that changes `modules`. */
struct stack_frame module_frame(const struct module *module, uint64_t offset);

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
    uint64_t version; /* a hash that tells it from other files, and from what it was before a change */
};

struct text module_name(const struct module *module);
bool module_has_file(const struct module *module);
bool module_is_systems(const struct module *module); /* it came with the operating system, by its path */

/* Borrowed, while the module is held. */
struct module_file module_file_of(const struct module *module);

/* The same, once the file has been opened as process `pid` sees it. */
struct module_file module_open(struct modules *modules, struct module *module, uint32_t pid);

/* Call between rounds: opens new modules' files before they can be deleted, and drops unused modules. */
void modules_tidy(struct modules *modules, struct batcher *batcher);
