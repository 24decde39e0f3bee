#include "proto/net/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>
#include <zmq.h>

#include "base/paths.h"

enum { FILE_SIZE_MAX = 4096 };

static const struct key_line {
    const char *name;
    size_t offset;
} key_lines[] = {
    {"server-key", offsetof(struct endpoint, server_key)},
    {"client-key", offsetof(struct endpoint, client_key)},
    {"client-secret", offsetof(struct endpoint, client_secret)},
};

void endpoint_format(const struct endpoint *endpoint, struct buffer *out)
{
    buffer_printf(out, "# A perfweir aggregator. Whoever can read this file can feed it and query it.\n");
    for (size_t i = 0; i < endpoint->address_count; i++)
        buffer_printf(out, "address %s\n", endpoint->addresses[i]);
    for (size_t i = 0; i < COUNT_OF(key_lines); i++)
        buffer_printf(out, "%s %s\n", key_lines[i].name, (const char *)endpoint + key_lines[i].offset);
}

bool key_parse(const char *text, struct key *key)
{
    if (strlen(text) != KEY_LENGTH || !zmq_z85_decode((uint8_t[KEY_SIZE]){0}, text))
        return false;
    memcpy(key->text, text, sizeof key->text);
    return true;
}

/* Returns what is wrong with the line, or NULL. Lines of other names are for later releases. */
static const char *read_line(char *line, struct endpoint *endpoint)
{
    static const char blanks[] = " \t\r";
    const char *name = strtok_r(line, blanks, &line), *value = name ? strtok_r(NULL, blanks, &line) : NULL;
    if (!value)
        return NULL;
    if (strcmp(name, "address") == 0) {
        bool is_known = text_starts_with(text_of(value), "tcp://") || text_starts_with(text_of(value), LOCAL_SCHEME);
        if (!is_known || strlen(value) >= ADDRESS_SIZE)
            return "an address looks like tcp://10.0.0.7:4000";
        if (endpoint->address_count < ADDRESS_COUNT_MAX)
            memcpy(endpoint->addresses[endpoint->address_count++], value, strlen(value) + 1);
    }
    for (size_t i = 0; i < COUNT_OF(key_lines); i++)
        if (strcmp(name, key_lines[i].name) == 0 &&
            !key_parse(value, (struct key *)((char *)endpoint + key_lines[i].offset)))
            return "a key is 40 characters of Z85";
    return NULL;
}

/* An NFS client remembers for up to a minute that a file was missing, or which file a name meant. Opening the directory
 * makes it ask the server whether that has changed. */
static void refresh_directory_of(const char *path)
{
    char copy[PATH_MAX];
    int directory = path_format(copy, "%s", path) ? open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (directory >= 0)
        close(directory);
}

int endpoint_read(const char *path, struct endpoint *endpoint, struct error *error)
{
    refresh_directory_of(path);
    char content[FILE_SIZE_MAX + 1] = "";
    FILE *file = fopen(path, "re");
    int failure = !file || (fread(content, 1, FILE_SIZE_MAX, file) == 0 && ferror(file)) ? errno : 0;
    if (file)
        fclose(file);
    if (failure)
        return error_set(error, failure, "cannot read the endpoint file %s: %s", path, strerror(failure));

    *endpoint = (struct endpoint){0};
    char *rest = content;
    for (int number = 1; rest; number++) {
        const char *fault = read_line(strsep(&rest, "\n"), endpoint);
        if (fault)
            return error_set(error, EBADMSG, "%s:%d: %s; copy the endpoint file again", path, number, fault);
    }
    const char *missing = endpoint->address_count ? NULL : "address";
    for (size_t i = 0; i < COUNT_OF(key_lines) && !missing; i++)
        if (!((const char *)endpoint)[key_lines[i].offset])
            missing = key_lines[i].name;
    if (missing)
        return error_set(error, EBADMSG, "%s has no `%s` line; copy the whole of the state directory's endpoint file",
                         path, missing);
    return 0;
}
