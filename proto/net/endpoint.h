/* The endpoint file: where an aggregator listens, and the keys that it admits. docs/protocol.md has the format. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Its name in the state directory. An aggregator that stops cleanly removes it; one that is killed leaves it. */
#define ENDPOINT_FILE "endpoint"

/* An abstract Unix socket, for a machine without loopback. */
#define LOCAL_SCHEME "ipc://@"

enum { ADDRESS_COUNT_MAX = 16, ADDRESS_SIZE = 64, KEY_SIZE = 32, KEY_LENGTH = 40 };

/* A CURVE key in Z85. */
struct key {
    char text[KEY_LENGTH + 1];
};

bool key_parse(const char *text, struct key *key);

struct endpoint {
    size_t address_count;
    char addresses[ADDRESS_COUNT_MAX][ADDRESS_SIZE]; /* "tcp://10.0.0.7:40123", to be tried in this order */
    struct key server_key, client_key, client_secret;
};

/* -ENOENT if there is no such file. */
int endpoint_read(const char *path, struct endpoint *endpoint, struct error *error);

void endpoint_format(const struct endpoint *endpoint, struct buffer *out);
