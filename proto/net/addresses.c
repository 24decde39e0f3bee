#include "proto/net/addresses.h"

#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/random.h"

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

/* A socket on IPv6's wildcard takes IPv4 too, but a kernel may have no IPv6. */
static const char *wildcard(void)
{
    int probe = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return "0.0.0.0";
    close(probe);
    return "::";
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
    /* Without hints, even a literal is refused or mapped unless the machine has a routable address of its family. */
    const char *name = *host && strcmp(host, "*") != 0 ? host : wildcard();
    int failure = getaddrinfo(name, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found);
    if (failure)
        failure = getaddrinfo(name, NULL, NULL, &found);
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

/* In the order in which addresses are published. */
enum network { NETWORK_FABRIC, NETWORK_ORDINARY, NETWORK_VIRTUAL, NETWORK_COUNT };

static const struct {
    const char *prefix;
    enum network network;
} interface_names[] = {
    {"ib", NETWORK_FABRIC},      /* InfiniBand and Omni-Path */
    {"opa", NETWORK_FABRIC},     /* Omni-Path */
    {"hfi", NETWORK_FABRIC},     /* Omni-Path */
    {"hsn", NETWORK_FABRIC},     /* Slingshot */
    {"ipogif", NETWORK_FABRIC},  /* Aries */
    {"bxi", NETWORK_FABRIC},     /* BullSequana */
    {"tofu", NETWORK_FABRIC},    /* Fujitsu */
    {"roce", NETWORK_FABRIC},    /* RDMA over Ethernet */
    {"rdma", NETWORK_FABRIC},    /* likewise */
    {"docker", NETWORK_VIRTUAL}, /* these bridges have the same address on every node */
    {"podman", NETWORK_VIRTUAL}, {"virbr", NETWORK_VIRTUAL}, {"cni", NETWORK_VIRTUAL},
};

static enum network network_of(const char *interface)
{
    for (size_t i = 0; i < COUNT_OF(interface_names); i++)
        if (text_starts_with(text_of(interface), interface_names[i].prefix))
            return interface_names[i].network;
    return NETWORK_ORDINARY;
}

/* 169.254/16 is IPv4's link-local range. On a server it leads to the management controller. */
static bool reaches_other_nodes(const struct ifaddrs *interface, bool takes_six)
{
    if (!is_usable(interface, takes_six) || (interface->ifa_flags & IFF_LOOPBACK) ||
        !(interface->ifa_flags & IFF_RUNNING))
        return false;
    return interface->ifa_addr->sa_family == AF_INET6 ||
           ntohl(((const struct sockaddr_in *)interface->ifa_addr)->sin_addr.s_addr) >> 16 != 0xa9fe;
}

/* The addresses of one kind of network and one family. */
struct group {
    const struct sockaddr *hosts[ADDRESS_COUNT_MAX];
    size_t count, chosen_count;
};

enum { GROUP_COUNT = 2 * NETWORK_COUNT };

/* The groups take turns, so that a node with many fabric ports still publishes the address that a login node reaches.
 */
static void choose_from(struct group groups[GROUP_COUNT], size_t room)
{
    for (size_t turn = 0; turn < ADDRESS_COUNT_MAX; turn++) {
        for (struct group *group = groups; group < groups + GROUP_COUNT && room; group++) {
            if (turn < group->count) {
                group->chosen_count++;
                room--;
            }
        }
    }
}

static void list_interfaces(const char *port, bool takes_six, struct endpoint *endpoint)
{
    struct ifaddrs *interfaces = NULL;
    struct group groups[GROUP_COUNT] = {0};
    const char *loopback = "127.0.0.1";
    bool has_loopback_of_four = false;
    getifaddrs(&interfaces);
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        if (is_usable(at, takes_six) && (at->ifa_flags & IFF_LOOPBACK)) {
            has_loopback_of_four |= at->ifa_addr->sa_family == AF_INET;
            loopback = has_loopback_of_four ? "127.0.0.1" : "[::1]";
        }
        if (!reaches_other_nodes(at, takes_six))
            continue;
        struct group *group = &groups[2 * network_of(at->ifa_name) + (at->ifa_addr->sa_family == AF_INET6)];
        if (group->count < ADDRESS_COUNT_MAX)
            group->hosts[group->count++] = at->ifa_addr;
    }
    choose_from(groups, ADDRESS_COUNT_MAX - 1);
    for (const struct group *group = groups; group < groups + GROUP_COUNT; group++)
        for (size_t i = 0; i < group->chosen_count; i++)
            endpoint->address_count +=
                format_address(group->hosts[i], port, endpoint->addresses[endpoint->address_count]);
    freeifaddrs(interfaces);
    snprintf(endpoint->addresses[endpoint->address_count++], ADDRESS_SIZE, "tcp://%s:%s", loopback, port);
}

void addresses_list(const char *bound, struct endpoint *endpoint)
{
    bool is_six = text_starts_with(text_of(bound), "tcp://[::]:");
    endpoint->address_count = 0;
    if (is_six || text_starts_with(text_of(bound), "tcp://0.0.0.0:"))
        list_interfaces(strrchr(bound, ':') + 1, is_six, endpoint);
    else
        snprintf(endpoint->addresses[endpoint->address_count++], ADDRESS_SIZE, "%s", bound);
}

bool address_in_place_of_loopback(char address[ADDRESS_SIZE])
{
    struct ifaddrs *interfaces = NULL;
    bool is_down = getifaddrs(&interfaces) == 0;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
        is_down &= !((at->ifa_flags & IFF_LOOPBACK) && is_usable(at, true));
    freeifaddrs(interfaces);
    snprintf(address, ADDRESS_SIZE, LOCAL_SCHEME "perfweir-%016" PRIx64, random_number());
    return is_down;
}
