/* The files that sampled code comes from, and the sites of their functions.
 *
 * Naming takes three steps, so that a file is searched once for many samples: module_want for each sample, then
 * modules_resolve, then module_site for each. */
#ifndef AGENT_SAMPLER_MODULES_H
#define AGENT_SAMPLER_MODULES_H

#include "agent/naming.h"

struct modules;
struct module;

struct modules *modules_create(struct budget *budget, struct naming *naming);

/* After every module has been released. */
void modules_destroy(struct modules *modules);

/* The module that process `pid` has mapped, as the kernel describes it. Code without a file has inode 0. The caller
 * holds it until module_release. */
struct module *modules_get(struct modules *modules, uint32_t pid, const char *path, uint64_t device, uint64_t inode);
void module_hold(struct module *module);
void module_release(struct module *module);

/* `offset` is from the start of the file. The module must be held until module_site. */
void module_want(struct modules *modules, struct module *module, uint32_t pid, uint64_t offset);
void modules_resolve(struct modules *modules);

/* By the built-in rules. */
struct code_kind {
    enum category category;
    const char *polling_call; /* as polling_call_of */
};
struct code_kind module_kind(const struct module *module, uint64_t offset);

/* The site's id in the batcher's selected job. A NULL module stands for an address that is in none. */
uint32_t module_site(struct modules *modules, const struct module *module, uint64_t offset, struct batcher *batcher);

/* Between rounds: opens the files of new modules before they can be deleted, and lets go of those not in use. */
void modules_tidy(struct modules *modules);

#endif
