/* The rules that tell what kind of work a function does. Sources reach them through agent/classify/naming.h. */
#ifndef AGENT_CLASSIFY_CATEGORIES_H
#define AGENT_CLASSIFY_CATEGORIES_H

#include "proto/records.h"

/* Both lists hold shell patterns and end in NULL; a missing list matches anything. Modules are matched by file name,
 * in any letter case. */
struct category_rule {
    enum category category;
    const char *const *modules, *const *symbols;
};

/* The first of `rules` that matches, or NULL. */
const struct category_rule *category_rules_match(const struct category_rule *rules, size_t count, struct text module,
                                                 struct text symbol);

/* The built-in rules. A module's rule, which may be NULL, is found once and passed in for each of its functions. */
const struct category_rule *category_rule_of_module(struct text module);
enum category category_of_function(const struct category_rule *of_module, struct text symbol);
enum category category_of_kernel(struct text name);

/* A static copy of the name if it is one of the C library's calls that only wait or poll; else NULL. */
const char *polling_call_of(struct text module, struct text symbol);

#endif
