#include "cli/config.h"

#include <errno.h>
#include <libconfig.h>
#include <stdio.h>
#include <unistd.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/paths.h"
#include "cli/commands.h"

#define FILE_SIZE_MAX MIB

static const char *const shared_keys[] = {"dir", "endpoint", "category"};

struct visit {
    const char *path;
    config_visitor *visitor;
    void *context;
    struct error *error;
};

static int blame(const struct visit *visit, const config_setting_t *setting)
{
    const char *included = config_setting_source_file(setting);
    return error_set(visit->error, EINVAL, "%s:%u: %s", included ? included : visit->path,
                     config_setting_source_line(setting), visit->error->text);
}

static int visit_value(const struct visit *visit, const config_setting_t *setting, struct config_entry entry)
{
    char number[32];
    entry.is_number = config_setting_is_number(setting);
    if (config_setting_type(setting) == CONFIG_TYPE_FLOAT)
        snprintf(number, sizeof number, "%.15g", config_setting_get_float(setting));
    else
        snprintf(number, sizeof number, "%lld", config_setting_get_int64(setting));
    entry.value = entry.is_number ? number : config_setting_get_string(setting);
    if (config_setting_type(setting) == CONFIG_TYPE_BOOL)
        entry.value = config_setting_get_bool(setting) ? "true" : "false";
    if (!entry.value)
        error_format(visit->error, "%s takes a value such as \"text\", 12 or true, not a group", entry.key);
    return entry.value && visit->visitor(visit->context, &entry, visit->error) == 0 ? 0 : blame(visit, setting);
}

static int visit_setting(const struct visit *visit, const config_setting_t *setting, bool is_shared)
{
    struct config_entry entry = {.key = config_setting_name(setting), .is_shared = is_shared};
    entry.is_in_array = config_setting_is_array(setting) || config_setting_is_list(setting);
    if (!entry.is_in_array)
        return visit_value(visit, setting, entry);
    for (int i = 0; i < config_setting_length(setting); i++)
        if (visit_value(visit, config_setting_get_elem(setting, (unsigned)i), entry) < 0)
            return -EINVAL;
    return 0;
}

static int visit_top(const struct visit *visit, const config_setting_t *setting)
{
    const char *name = config_setting_name(setting);
    for (size_t i = 0; i < COUNT_OF(shared_keys); i++)
        if (strcmp(name, shared_keys[i]) == 0)
            return visit_setting(visit, setting, true);
    bool is_group = config_setting_is_group(setting);
    if (is_group && command_find(name))
        return 0;
    if (is_group)
        error_format(visit->error, "unknown key '%s': a group is named after a command, such as serve", name);
    else
        error_format(visit->error,
                     "unknown key '%s': all but dir, endpoint and category go in their command's group, as in "
                     "serve = { memory = \"1G\"; };",
                     name);
    return blame(visit, setting);
}

static int visit_all(const struct visit *visit, const config_setting_t *root, const char *command)
{
    const config_setting_t *group = config_setting_get_member(root, command);
    for (int i = 0; group && config_setting_is_group(group) && i < config_setting_length(group); i++)
        if (visit_setting(visit, config_setting_get_elem(group, (unsigned)i), false) < 0)
            return -EINVAL;
    for (int i = 0; i < config_setting_length(root); i++)
        if (visit_top(visit, config_setting_get_elem(root, (unsigned)i)) < 0)
            return -EINVAL;
    return 0;
}

/* libconfig would read the file itself, but ends the process if that fails. */
static int read_file(const char *path, struct buffer *content, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, errno, "cannot open the configuration file %s: %m", path);
    content->length = fread(buffer_reserve(content, FILE_SIZE_MAX + 1), 1, FILE_SIZE_MAX + 1, file);
    int status = ferror(file) ? error_set(error, errno, "cannot read the configuration file %s: %m", path) : 0;
    fclose(file);
    if (content->length > FILE_SIZE_MAX)
        return error_set(error, EFBIG, "%s is over 1 MiB, which no configuration file is", path);
    if (memchr(content->bytes, '\0', content->length))
        return error_set(error, EILSEQ, "%s has NUL bytes, as UTF-16 does; save it as UTF-8", path);
    if (memchr(content->bytes, '\r', content->length) && !memchr(content->bytes, '\n', content->length))
        return error_set(error, EILSEQ, "%s ends its lines in a carriage return alone; save it with line feeds", path);
    buffer_printf(content, "\n"); /* libconfig needs a newline after a final comment */
    return status;
}

static int parse_and_visit(const struct visit *visit, const char *content, const char *command)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    config_t config;
    config_init(&config);
    int status;
    if (config_read_string(&config, content + (text_starts_with(text_of(content), byte_order_mark) ? 3 : 0)))
        status = visit_all(visit, config_root_setting(&config), command);
    else
        status = error_set(visit->error, EINVAL,
                           "%s:%d: %s; a setting is written once, as key = value; with all but numbers, true and "
                           "false in plain double quotes",
                           config_error_file(&config) ? config_error_file(&config) : visit->path,
                           config_error_line(&config), config_error_text(&config));
    config_destroy(&config);
    return status;
}

int config_visit(const char *path, const char *command, config_visitor *visit, void *context, struct error *error)
{
    char usual[PATH_MAX];
    if (!path && !path_of_user(usual, "XDG_CONFIG_HOME", ".config", "perfweir/perfweir.conf"))
        return 0;
    struct buffer content = {0};
    int status = read_file(path ? path : usual, &content, error);
    if (status == 0)
        status = parse_and_visit(&(struct visit){path ? path : usual, visit, context, error}, buffer_string(&content),
                                 command);
    buffer_free(&content);
    /* An inaccessible home, as under setpriv or in a container, counts as no config file. */
    return !path && status < 0 && access(usual, F_OK) < 0 ? 0 : status;
}
