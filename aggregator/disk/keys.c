#include "aggregator/disk/keys.h"

#include <errno.h>
#include <zmq.h>

#include "base/paths.h"
#include "base/replace.h"

static void write_secrets(FILE *file, const void *context)
{
    const struct keys *keys = context;
    fprintf(file, "server-secret %s\nclient-secret %s\n", keys->server_secret.text, keys->client_secret.text);
}

static int make(const char *path, struct keys *keys, struct error *error)
{
    if (zmq_curve_keypair(keys->server_key.text, keys->server_secret.text) < 0 ||
        zmq_curve_keypair(keys->client_key.text, keys->client_secret.text) < 0)
        return error_set(error, ENOTSUP, "this libzmq has no CURVE encryption; use one that is built with libsodium");
    return file_replace(path, write_secrets, keys, error);
}

int keys_load(const char *directory, struct keys *keys, struct error *error)
{
    char path[PATH_MAX], server[64], client[64];
    path_format(path, "%s/keys", directory);
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? make(path, keys, error) : error_set(error, errno, "cannot read %s: %m", path);
    int count = fscanf(file, " server-secret %63s client-secret %63s", server, client);
    fclose(file);
    if (count != 2 || !key_parse(server, &keys->server_secret) || !key_parse(client, &keys->client_secret) ||
        zmq_curve_public(keys->server_key.text, server) < 0 || zmq_curve_public(keys->client_key.text, client) < 0)
        return error_set(error, EBADMSG, "%s is damaged; remove it to get new keys", path);
    return 0;
}
