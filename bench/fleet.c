/* Made-up nodes of 64 sampled threads, each with a real outbox, uplink and connection. They begin with the batches of a
 * job that has run for a while, say "caught up", and send one a second, or as asked, until standard input ends. Then
 * the number of records is printed, and each site's weight. In a flood they send as fast as the aggregator takes it,
 * and keep nothing for a checkpoint.
 *
 * So that thousands fit on one core, they share a ZeroMQ context, and their tables are packed beforehand. The linker's
 * --wrap puts both in place.
 *
 * usage: fleet ENDPOINT FIRST_NODE NODE_COUNT AGE_S|flood */
#include <inttypes.h>
#include <stdio.h>
#include <zmq.h>

#include "agent/delivery/spool.h"
#include "agent/delivery/uplink.h"
#include "base/log.h"
#include "proto/exit_status.h"
#include "proto/net/loop.h"
#include "proto/table.h"

enum { THREAD_COUNT = 64, HOT_COUNT = 16, SITE_COUNT = 64, HOT_PCT = 95, SAMPLE_HZ = 99, VARIANT_COUNT = 5 };
#define SAMPLE_NS (SECOND_NS / SAMPLE_HZ)
#define SPOOL_SIZE (3 * MIB / 2) /* an agent's, by default */
#define FLOOD_SIZE (4 * MIB)

/* The past comes in batches as long as the slices that the default windows keep of it. */
static const int64_t lengths_s[] = {1, 2, 3, 10, 100};
enum { LENGTH_OF_TEN = 3, LENGTH_OF_A_HUNDRED };
#define HANDSHAKE_NS (6 * MILLISECOND_NS) /* with those of the other fleets on the machine */
#define PAST_IN_SECONDS_NS (15 * SECOND_NS)
#define PAST_IN_TENS_NS (170 * SECOND_NS)

struct variant {
    struct buffer table;
    uint64_t records, samples[SITE_COUNT];
};

struct fleet {
    struct variant variants[COUNT_OF(lengths_s)][VARIANT_COUNT];
    uint64_t batches, records, samples[SITE_COUNT];
    size_t behind_count;
    bool is_flood, is_ending, has_failed;
};

struct node {
    struct fleet *fleet;
    uint32_t number;
    char name[16];
    struct outbox *outbox;
    struct stream *stream;
    struct uplink *uplink;
    uv_timer_t *timer;
    int64_t flushed_ns;
    bool has_caught_up;
};

/* What the next seal writes. */
static const struct node *sealing_node;
static const struct variant *sealing_variant;

static void pack_names(struct packer *packer, uint32_t rank)
{
    pack_map(packer, "run");
    run_facts_pack(packer, &(struct run_facts){.sample_weight = SAMPLE_NS});
    pack_end(packer);
    pack_array(packer, name_list_keys[NAME_THREAD]);
    for (uint32_t id = 0; id < THREAD_COUNT; id++) {
        pack_map(packer, NULL);
        pack_uint(packer, "id", id);
        thread_pack(packer, &(struct thread){1000, 1000 + id, TEXT("solver"), .has_rank = true, .rank = rank});
        pack_end(packer);
    }
    pack_end(packer);
    pack_array(packer, name_list_keys[NAME_SITE]);
    for (uint32_t id = 0; id < SITE_COUNT; id++) {
        char name[32];
        snprintf(name, sizeof name, "site_%" PRIu32, id);
        pack_map(packer, NULL);
        pack_uint(packer, "id", id);
        site_pack(packer, &(struct site){.name = text_of(name), .module = TEXT("solver")});
        pack_end(packer);
    }
    pack_end(packer);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker chooses these names */
void *__real_zmq_ctx_new(void);

void *__wrap_zmq_ctx_new(void)
{
    static void *shared;
    if (!shared) {
        shared = __real_zmq_ctx_new();
        zmq_ctx_set(shared, ZMQ_MAX_SOCKETS, zmq_ctx_get(shared, ZMQ_SOCKET_LIMIT));
    }
    return shared;
}

int __wrap_zmq_ctx_term(void *context)
{
    (void)context;
    return 0;
}

void __wrap_batcher_seal(struct batcher *batcher, const struct batch_header *header, struct buffer *frame)
{
    (void)batcher;
    struct packer packer = {.out = frame};
    batch_header_pack(&packer, header);
    pack_array(&packer, "parts");
    pack_map(&packer, NULL);
    pack_string(&packer, "job", "made-up fleet");
    pack_string(&packer, "node", sealing_node->name);
    if (header->sequence == 1)
        pack_names(&packer, sealing_node->number);
    pack_array(&packer, "tables");
    pack_items(&packer, buffer_text(&sealing_variant->table), 1);
    while (packer.depth)
        pack_end(&packer);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

/* The first hot site is twice as likely as the last. */
static size_t draw_site(unsigned short seed[3])
{
    if (nrand48(seed) % 100 >= HOT_PCT)
        return HOT_COUNT + (size_t)nrand48(seed) % (SITE_COUNT - HOT_COUNT);
    size_t site = (size_t)nrand48(seed) % HOT_COUNT;
    return (size_t)nrand48(seed) % (2 * (size_t)HOT_COUNT) > site ? site : draw_site(seed);
}

static void draw_variant(struct variant *variant, int64_t length_s, unsigned short seed[3])
{
    static uint64_t threads[THREAD_COUNT * SITE_COUNT], sites[COUNT_OF(threads)], weights[COUNT_OF(threads)];
    size_t rows = 0;
    for (size_t thread = 0; thread < THREAD_COUNT; thread++) {
        size_t row_ends[SITE_COUNT] = {0};
        for (int64_t sample = 0; sample < length_s * SAMPLE_HZ; sample++) {
            size_t site = draw_site(seed);
            if (!row_ends[site]) {
                threads[rows] = thread;
                sites[rows] = site;
                weights[rows] = 0;
                row_ends[site] = ++rows;
            }
            weights[row_ends[site] - 1]++;
            variant->samples[site]++;
        }
    }
    variant->records = rows;
    struct buffer scratch = {0};
    struct packer packer = {.out = &variant->table};
    pack_map(&packer, NULL);
    pack_string(&packer, "kind", table_kind_names[TABLE_THREADS]);
    pack_uint(&packer, "rows", rows);
    pack_uint(&packer, "scale", SAMPLE_NS);
    column_pack(&packer, column_keys[COLUMN_THREAD], threads, rows, true, &scratch);
    column_pack(&packer, column_keys[COLUMN_SITE], sites, rows, true, &scratch);
    column_pack(&packer, column_keys[COLUMN_WEIGHT], weights, rows, true, &scratch);
    pack_end(&packer);
    buffer_free(&scratch);
}

static void send_interval(struct node *node, size_t length, int64_t latest_ns)
{
    struct error error;
    struct fleet *fleet = node->fleet;
    int64_t to_ns = MIN(node->flushed_ns + lengths_s[length] * SECOND_NS, latest_ns);
    sealing_node = node;
    sealing_variant = &fleet->variants[length][fleet->batches++ % VARIANT_COUNT];
    stream_flush(node->stream, node->flushed_ns, to_ns, TEXT(""), &error);
    node->flushed_ns = to_ns;
    fleet->records += sealing_variant->records;
    for (size_t site = 0; site < SITE_COUNT; site++)
        fleet->samples[site] += sealing_variant->samples[site];
}

static void flood(struct node *node)
{
    stream_release(node->stream, node->stream->applied);
    while (node->outbox->spooled_size < FLOOD_SIZE && !node->stream->status)
        send_interval(node, 0, clock_monotonic_ns());
}

static void on_tick(uv_timer_t *timer)
{
    struct node *node = timer->data;
    if (node->fleet->is_ending) {
        stream_close(node->stream);
        handle_drop(timer);
        return;
    }
    int64_t behind_ns = clock_monotonic_ns() - node->flushed_ns;
    int64_t interval_ns = MAX(uplink_interval_ns(node->uplink), SECOND_NS);
    size_t length = behind_ns > PAST_IN_TENS_NS      ? LENGTH_OF_A_HUNDRED
                    : behind_ns > PAST_IN_SECONDS_NS ? LENGTH_OF_TEN
                                                     : (size_t)(interval_ns / SECOND_NS) - 1;
    if (behind_ns >= interval_ns && stream_is_ready(node->stream))
        send_interval(node, length, INT64_MAX);
    if (!node->has_caught_up && behind_ns < PAST_IN_SECONDS_NS) {
        node->has_caught_up = true;
        if (--node->fleet->behind_count == 0)
            puts("caught up");
    }
    /* Half a second apart at least, so that the past does not come all at once. */
    timer_start(timer, on_tick, MAX(node->flushed_ns + interval_ns - clock_monotonic_ns(), SECOND_NS / 2));
}

static void on_change(void *context)
{
    struct node *node = context;
    struct error error;
    if (node->fleet->is_flood && !node->fleet->is_ending)
        flood(node);
    if (!uplink_is_finished(node->uplink))
        return;
    if (uplink_result(node->uplink, &error) < 0 && !node->fleet->has_failed) {
        log_say("%s: %s", node->name, error.text);
        node->fleet->has_failed = true;
    }
    uplink_destroy(node->uplink);
}

static void on_input(uv_poll_t *input, int status, int events)
{
    (void)status, (void)events;
    ((struct fleet *)input->data)->is_ending = true;
    handle_drop(input);
}

static void start_node(struct node *node, uv_loop_t *loop, const char *endpoint_path, int64_t age_ns)
{
    struct error error;
    int64_t phase_ns = (int64_t)(node->number * 7919 % 1000) * MILLISECOND_NS;
    snprintf(node->name, sizeof node->name, "node%05" PRIu32, node->number);
    node->outbox = outbox_create(NULL, node->fleet->is_flood ? 4 * FLOOD_SIZE : SPOOL_SIZE);
    node->stream = stream_open(node->outbox, TEXT(""));
    struct uplink_options options = {endpoint_path,    600 * SECOND_NS,        .is_live = true,
                                     .is_quiet = true, .on_change = on_change, .context = node};
    node->uplink = uplink_create(loop, NULL, node->outbox, &options, &error);
    node->flushed_ns = clock_monotonic_ns() + phase_ns - SECOND_NS - age_ns;
    node->timer = loop_timer(loop, node);
    /* The past waits for the handshakes, which took place long before it in a real job. */
    timer_start(node->timer, on_tick, phase_ns + (age_ns ? (int64_t)node->fleet->behind_count * HANDSHAKE_NS : 0));
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return EXIT_USAGE;
    setlinebuf(stdout);
    static struct fleet fleet;
    fleet.is_flood = strcmp(argv[4], "flood") == 0;
    unsigned short seed[3] = {1, 2, 3};
    for (size_t length = 0; length < COUNT_OF(lengths_s); length++)
        for (size_t i = 0; i < VARIANT_COUNT; i++)
            draw_variant(&fleet.variants[length][i], lengths_s[length], seed);
    uv_loop_t loop;
    uv_loop_init(&loop);
    size_t first = strtoul(argv[2], NULL, 10), count = fleet.behind_count = strtoul(argv[3], NULL, 10);
    struct node *nodes = budget_alloc(NULL, count * sizeof *nodes);
    for (size_t i = 0; i < count; i++) {
        nodes[i] = (struct node){&fleet, .number = (uint32_t)(first + i)};
        start_node(&nodes[i], &loop, argv[1], strtol(argv[4], NULL, 10) * SECOND_NS);
    }
    uv_poll_t *input = handle_alloc(UV_POLL, &fleet);
    uv_poll_init(&loop, input, fileno(stdin));
    uv_poll_start(input, UV_READABLE, on_input);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);

    printf("%" PRIu64 "\n", fleet.records);
    for (size_t site = 0; site < SITE_COUNT; site++)
        printf("%" PRIu64 "\n", fleet.samples[site] * SAMPLE_NS);
    for (size_t i = 0; i < count; i++)
        outbox_destroy(nodes[i].outbox);
    budget_free(NULL, nodes);
    return fleet.has_failed ? EXIT_FAILED : EXIT_DONE;
}
