/* The user's own category rules, which go before the built-in ones. */
#ifndef AGENT_CLASSIFY_RULES_H
#define AGENT_CLASSIFY_RULES_H

#include "base/options.h"
#include "proto/records.h"

/* --category, for a `struct word_list` of rules such as "mpi=module:libmycomm*". */
extern const struct option_spec rule_option_table[];

/* By the first rule that matches; the site's own category if none does. */
enum category rules_category(struct word_list rules, const struct site *site);

#endif
