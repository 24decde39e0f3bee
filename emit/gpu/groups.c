#include "emit/gpu/groups.h"

#include <string.h>

static const char SPACES[] = " \t\r\n", OPTIONAL[] = "optional";
static const char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

static const char *add_name(struct group_names *group, const char *name, size_t length)
{
    if (group->count == GROUP_SIZE_MAX)
        return "a line has at most 4 counters, which is what the hardware counts at once";
    if (length >= COUNTER_NAME_SIZE)
        return "a counter's name has at most 55 characters";
    memcpy(group->names[group->count], name, length);
    for (size_t i = 0; i < group->count; i++)
        if (strcmp(group->names[i], group->names[group->count]) == 0)
            return "a line names each counter once";
    group->count++;
    return NULL;
}

const char *group_parse(const char *line, struct group_names *group)
{
    *group = (struct group_names){0};
    const char *fault = NULL;
    for (line += strspn(line, SPACES); !fault && *line && *line != ';'; line += strspn(line, SPACES)) {
        size_t length = strspn(line, LETTERS);
        if (length == 0)
            return "counters are letters, digits and underscores, with spaces between them";
        if (group->count == 0 && length == strlen(OPTIONAL) && memcmp(line, OPTIONAL, length) == 0)
            group->is_optional = true;
        else
            fault = add_name(group, line, length);
        line += length;
    }
    return fault;
}
