/* Access control: a request needs the token, since loopback is shared on a cluster, and one of our host names, against
 * DNS rebinding. */
#pragma once

#include <netdb.h>

#include "base/error.h"
#include "base/text.h"

enum { TOKEN_LENGTH_MIN = 16, TOKEN_LENGTH_MAX = 128 };

struct access {
    char token[TOKEN_LENGTH_MAX + 1];
    char own_name[NI_MAXHOST]; /* as in the printed URL */
    struct word_list other_names;
};

/* Reads the token from `path`, creating the file if missing. With no path, makes a token. */
int access_load_token(struct access *access, const char *path, struct error *error);

/* Both take NULL for what the request lacks. `header` is its Host, and `reached` the address that it came to. */
bool access_admits_host(const struct access *access, const char *header, const char *reached);
bool access_admits_token(const struct access *access, const char *token);
