/* From --listen to the addresses that others connect to. Those are literals, since a node's name can resolve to an
 * address that nobody else can use. */
#pragma once

#include "proto/net/endpoint.h"

/* Turns HOST:PORT into ZeroMQ's form. HOST is a name, a literal, an interface, or `*` or nothing for all addresses.
 * Whoever binds "[::]" must turn IPV6_V6ONLY off, as ZeroMQ does. */
int address_resolve(const char *listen, char address[ADDRESS_SIZE], struct error *error);

/* Lists the bound address or, if that is a wildcard, the machine's addresses that are not link-local: fast fabrics
 * first, and loopback last. */
void addresses_list(const char *bound, struct endpoint *endpoint);

/* True if loopback is down, so that local TCP fails. `address` gets an abstract Unix socket to use instead. */
bool address_in_place_of_loopback(char address[ADDRESS_SIZE]);
