/* The user's own category rules, which go before the built-in ones. */
#ifndef AGENT_CLASSIFY_RULES_H
#define AGENT_CLASSIFY_RULES_H

#include "proto/records.h"

/* NULL for a good rule, such as "mpi=module:libmycomm*", or else what one looks like. */
const char *rule_check(const char *words);

/* By the first rule that matches; the site's own category if none does. */
enum category rules_category(struct word_list rules, const struct site *site);

#endif
