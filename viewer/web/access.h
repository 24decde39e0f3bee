/* Who may read the page: whoever has the token, and asks by a name that is ours. Loopback is shared on a cluster, hence
 * the token; a foreign site can point its own name at loopback, hence the names. */
#ifndef VIEWER_WEB_ACCESS_H
#define VIEWER_WEB_ACCESS_H

#include <netdb.h>

#include "base/error.h"
#include "base/text.h"

enum { TOKEN_LENGTH_MIN = 16, TOKEN_LENGTH_MAX = 128 };

struct access {
    char token[TOKEN_LENGTH_MAX + 1];
    char own_name[NI_MAXHOST]; /* as in the printed URL */
    struct word_list other_names;
};

/* Makes a token; or, given a path, reads it from there, and leaves a new one there if there is no such file. */
int access_load_token(struct access *access, const char *path, struct error *error);

/* Both take NULL for what the request lacks. `header` is its Host, and `reached` the address that it came to. */
bool access_admits_host(const struct access *access, const char *header, const char *reached);
bool access_admits_token(const struct access *access, const char *token);

#endif
