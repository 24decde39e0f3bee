#include "aggregator/addresses.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>

static bool format_address(const struct sockaddr *host, const char *port, char address[ADDRESS_SIZE])
{
    char literal[INET6_ADDRSTRLEN];
    bool is_six = host->sa_family == AF_INET6;
    return getnameinfo(host, is_six ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), literal, sizeof literal,
                       NULL, 0, NI_NUMERICHOST) == 0 &&
           snprintf(address, ADDRESS_SIZE, is_six ? "tcp://[%s]:%.5s" : "tcp://%s:%.5s", literal, port) > 0;
}

static bool is_usable(const struct ifaddrs *interface, bool takes_six)
{
    const struct sockaddr *host = interface->ifa_addr;
    if (!host || !(interface->ifa_flags & IFF_UP))
        return false;
    return host->sa_family == AF_INET || (takes_six && host->sa_family == AF_INET6 &&
                                          !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)host)->sin6_addr));
}

static bool resolve_interface(const char *name, const char *port, char address[ADDRESS_SIZE])
{
    struct ifaddrs *interfaces = NULL;
    bool is_found = false;
    getifaddrs(&interfaces);
    for (const struct ifaddrs *at = interfaces; at && !is_found; at = at->ifa_next)
        is_found =
            strcmp(at->ifa_name, name) == 0 && is_usable(at, true) && format_address(at->ifa_addr, port, address);
    freeifaddrs(interfaces);
    return is_found;
}

int address_resolve(const char *listen, char address[ADDRESS_SIZE], struct error *error)
{
    const char *colon = strrchr(listen, ':'), *port = colon ? colon + 1 : "";
    if (!*port || port[strspn(port, "0123456789")] || strlen(port) > 5 || strtol(port, NULL, 10) > UINT16_MAX)
        return error_set(error, EINVAL, "--listen takes HOST:PORT with a port from 0 to 65535, not '%s'", listen);
    char host[NI_MAXHOST];
    int brackets = listen[0] == '[' && colon[-1] == ']';
    snprintf(host, sizeof host, "%.*s", (int)(colon - listen) - 2 * brackets, listen + brackets);
    if (resolve_interface(host, port, address))
        return 0;

    struct addrinfo *found;
    int failure = getaddrinfo(*host && strcmp(host, "*") != 0 ? host : "0.0.0.0", NULL, NULL, &found);
    if (failure)
        return error_set(error, EINVAL, "--listen: '%s' is no address, name or interface of this machine: %s", host,
                         gai_strerror(failure));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    bool is_formatted = format_address((chosen->ai_family == AF_INET ? chosen : found)->ai_addr, port, address);
    freeaddrinfo(found);
    return is_formatted ? 0 : error_set(error, EINVAL, "--listen: cannot use the address of '%s'", host);
}

void addresses_list(const char *bound, struct endpoint *endpoint)
{
    const char *port = strrchr(bound, ':') + 1;
    bool is_six = text_starts_with(text_of(bound), "tcp://[::]:");
    endpoint->address_count = 0;
    if (!is_six && !text_starts_with(text_of(bound), "tcp://0.0.0.0:")) {
        snprintf(endpoint->addresses[endpoint->address_count++], ADDRESS_SIZE, "%s", bound);
        return;
    }
    struct ifaddrs *interfaces = NULL;
    getifaddrs(&interfaces);
    for (const struct ifaddrs *at = interfaces; at && endpoint->address_count < ADDRESS_COUNT_MAX - 1;
         at = at->ifa_next)
        if (is_usable(at, is_six) && !(at->ifa_flags & IFF_LOOPBACK) && (at->ifa_flags & IFF_RUNNING))
            endpoint->address_count += format_address(at->ifa_addr, port, endpoint->addresses[endpoint->address_count]);
    freeifaddrs(interfaces);
    snprintf(endpoint->addresses[endpoint->address_count++], ADDRESS_SIZE, "tcp://127.0.0.1:%s", port);
}
