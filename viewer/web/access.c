#include "viewer/web/access.h"

#include <errno.h>
#include <strings.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/replace.h"

/* Characters that need no escaping in a URL or header. */
static const char token_characters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";

static int make_token(struct access *access, struct error *error)
{
    unsigned char bytes[16];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return error_set(error, errno, "cannot make a token: %m");
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(access->token + 2 * i, 3, "%02x", bytes[i]);
    return 0;
}

static int read_token(struct access *access, FILE *file, const char *path, struct error *error)
{
    struct stat status;
    if (fstat(fileno(file), &status) < 0 || status.st_mode & (S_IRWXO | S_IWGRP))
        return error_set(error, EACCES, "%s is open to other users; remove it to get a new token, or chmod it to 640",
                         path);
    char line[TOKEN_LENGTH_MAX + 3] = "";
    size_t size = fread(line, 1, sizeof line - 1, file), length = strspn(line, token_characters);
    if (length < TOKEN_LENGTH_MIN || length > TOKEN_LENGTH_MAX || length + strspn(line + length, "\r\n") != size)
        return error_set(error, EINVAL, "%s must hold one line of %d to %d letters and digits; remove it to get one",
                         path, TOKEN_LENGTH_MIN, TOKEN_LENGTH_MAX);
    snprintf(access->token, sizeof access->token, "%.*s", (int)length, line);
    return 0;
}

int access_load_token(struct access *access, const char *path, struct error *error)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    if (path && !file && errno != ENOENT)
        return error_set(error, errno, "cannot read %s: %m", path);
    int status = file ? read_token(access, file, path, error) : make_token(access, error);
    if (file)
        fclose(file);
    else if (path && status == 0)
        status = file_replace_text(path, text_of(access->token), error);
    return status;
}

/* The Host header without brackets or port, which a tunnel changes. Empty if malformed. */
static struct text host_name(const char *header)
{
    bool is_bracketed = *header == '[';
    struct text name = {header + is_bracketed, strcspn(header + is_bracketed, is_bracketed ? "]" : ":")};
    const char *rest = name.bytes + name.length;
    if (is_bracketed && *rest++ != ']')
        return TEXT("");
    if (*rest == ':')
        rest += 1 + strspn(rest + 1, "0123456789");
    return *rest ? TEXT("") : name;
}

static bool is_named(struct text name, const char *ours)
{
    return ours && name.length && strlen(ours) == name.length && strncasecmp(name.bytes, ours, name.length) == 0;
}

bool access_admits_host(const struct access *access, const char *header, const char *reached)
{
    struct text name = host_name(header ? header : "");
    const char *const usual[] = {"localhost", "127.0.0.1", "::1", access->own_name, reached};
    bool is_ours = false;
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        is_ours |= is_named(name, usual[i]);
    for (size_t i = 0; i < access->other_names.count; i++)
        is_ours |= is_named(name, access->other_names.items[i]);
    return is_ours;
}

bool access_admits_token(const struct access *access, const char *token)
{
    size_t length = strlen(access->token);
    if (!token || strlen(token) != length)
        return false;
    volatile unsigned difference = 0; /* constant-time comparison */
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(token[i] ^ access->token[i]);
    return difference == 0;
}
