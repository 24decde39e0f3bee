#include "aggregator/server/send_queue.h"

#include <linux/tcp.h> /* clashes with the C library's, which libuv includes and which lacks these fields */
#include <netinet/in.h>

struct send_queue send_queue_of(int descriptor)
{
    struct tcp_info info = {0};
    getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return (struct send_queue){info.tcpi_unacked || info.tcpi_notsent_bytes, info.tcpi_bytes_acked};
}
