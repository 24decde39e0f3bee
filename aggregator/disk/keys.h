/* An aggregator's two CURVE key pairs: its own, and the one that all its clients share. */
#ifndef AGGREGATOR_DISK_KEYS_H
#define AGGREGATOR_DISK_KEYS_H

#include "proto/net/endpoint.h"

struct keys {
    struct key server_key, server_secret, client_key, client_secret;
};

/* Reads the file `keys`, or creates it. Keys persist so that copied endpoint files stay valid. */
int keys_load(const char *directory, struct keys *keys, struct error *error);

#endif
