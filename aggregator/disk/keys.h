/* An aggregator's two CURVE key pairs: its own, and the one that all its clients share. */
#pragma once

#include "proto/net/endpoint.h"

struct keys {
    struct key server_key, server_secret, client_key, client_secret;
};

/* Reads the file `keys`, or creates it. Keys persist so that copied endpoint files stay valid. */
int keys_load(const char *directory, struct keys *keys, struct error *error);
