#include "agent/host/tcp_traffic.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/procfs.h"

enum { ESTABLISHED = 1, REPLY_SIZE = 16 * 1024, TOTAL_MASK = INT32_MAX };

struct reading {
    struct tcp_traffic *traffic;
    struct map earlier;
    uint64_t busy_kib;
};

static void add_socket(struct reading *reading, const struct nlmsghdr *message)
{
    const struct inet_diag_msg *socket = NLMSG_DATA(message);
    struct tcp_info info = {0};
    ssize_t left = (ssize_t)NLMSG_PAYLOAD(message, sizeof *socket);
    for (struct rtattr *attribute = (void *)(socket + 1); RTA_OK(attribute, left);
         attribute = RTA_NEXT(attribute, left))
        if (attribute->rta_type == INET_DIAG_INFO)
            memcpy(&info, RTA_DATA(attribute), MIN(RTA_PAYLOAD(attribute), sizeof info));
    uint32_t total = (info.tcpi_bytes_acked + info.tcpi_bytes_received) / KIB & TOTAL_MASK;
    uint32_t earlier = map_get(&reading->earlier, socket->idiag_inode);
    map_put(&reading->traffic->totals, socket->idiag_inode, total);
    if (socket->idiag_inode && earlier != MAP_ABSENT && ((total - earlier) & TOTAL_MASK) >= reading->busy_kib)
        map_put(&reading->traffic->busy, socket->idiag_inode,
                MIN(info.tcpi_last_data_recv, info.tcpi_last_data_sent) & TOTAL_MASK);
}

static void add_family(struct reading *reading, int diagnostics, uint8_t family)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
                 {family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), .idiag_states = 1 << ESTABLISHED}};
    struct nlmsghdr reply[REPLY_SIZE / sizeof(struct nlmsghdr)];
    send(diagnostics, &request, sizeof request, 0);
    for (ssize_t left; (left = recv(diagnostics, reply, sizeof reply, MSG_DONTWAIT)) > 0;)
        for (struct nlmsghdr *message = reply; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left))
            if (message->nlmsg_type == SOCK_DIAG_BY_FAMILY)
                add_socket(reading, message);
}

void tcp_traffic_read(struct tcp_traffic *traffic, uint64_t size)
{
    struct reading reading = {traffic, traffic->totals, size / KIB};
    traffic->totals = (struct map){.budget = reading.earlier.budget};
    map_free(&traffic->busy);
    int diagnostics = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (diagnostics >= 0) {
        add_family(&reading, diagnostics, AF_INET);
        add_family(&reading, diagnostics, AF_INET6);
        close(diagnostics);
    }
    map_free(&reading.earlier);
}

struct search {
    const struct map *busy;
    uint32_t age_ms;
};

static bool note_socket(void *context, const char *target)
{
    static const char prefix[] = "socket:[";
    struct search *search = context;
    if (text_starts_with(text_of(target), prefix))
        search->age_ms = MIN(search->age_ms, map_get(search->busy, strtoull(target + strlen(prefix), NULL, 10)));
    return false;
}

int64_t tcp_traffic_age_ns(struct tcp_traffic *traffic, uint32_t pid)
{
    struct search search = {&traffic->busy, MAP_ABSENT};
    if (traffic->busy.count)
        procfs_find_descriptor(pid, note_socket, &search);
    return search.age_ms == MAP_ABSENT ? -1 : search.age_ms * MILLISECOND_NS;
}

void tcp_traffic_forget(struct tcp_traffic *traffic)
{
    map_free(&traffic->totals);
    map_free(&traffic->busy);
}
