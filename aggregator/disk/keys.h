/* An aggregator's two CURVE key pairs: its own, and the one that all its clients share. */
#ifndef AGGREGATOR_DISK_KEYS_H
#define AGGREGATOR_DISK_KEYS_H

#include "proto/net/endpoint.h"

struct keys {
    struct key server_key, server_secret, client_key, client_secret;
};

/* From the directory's file `keys`, which is made if there is none, so that copies of the endpoint file stay good. */
int keys_load(const char *directory, struct keys *keys, struct error *error);

#endif
