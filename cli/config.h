/* The configuration file, in libconfig's syntax: a group of options for each command, and a few options that hold for
 * all of them. configs/perfweir.conf shows it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct config_entry {
    const char *key;
    const char *value; /* as it would be typed on the command line; an array gives an entry for each of its values */
    bool is_shared;    /* set outside any group, so the command may lack the option */
    bool is_number, is_in_array;
};

typedef int config_visitor(void *context, const struct config_entry *entry, struct error *error);

/* Visits the entries of the command's group, then the shared ones. An error gets the file and line put before it.
 * With a NULL path it reads the user's file, if there is one. */
int config_visit(const char *path, const char *command, config_visitor *visit, void *context, struct error *error);
