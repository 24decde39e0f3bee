#include "aggregator/store/positions.h"

#include "base/clock.h"

#define LONG_STAY_NS (5 * SECOND_NS)

static struct position_entry intern_position(struct intern_pool *pool, const struct thread_position *position)
{
    union {
        struct code_place place;
        char bytes[sizeof(struct code_place) + STACK_DEPTH_MAX * sizeof(uint32_t) + WAIT_CHANNEL_SIZE];
    } room;
    room.place = (struct code_place){position->call, (uint16_t)position->depth, (uint8_t)position->state,
                                     (uint8_t)position->run_state};
    size_t frames_size = position->depth * sizeof *position->frames, size = sizeof room.place + frames_size;
    memcpy(room.bytes + sizeof room.place, position->frames, frames_size);
    struct text wait_channel = text_head(position->wait_channel, WAIT_CHANNEL_SIZE - 1);
    text_write_valid(room.bytes + size, wait_channel);
    return (struct position_entry){intern(pool, (struct text){room.bytes, size + wait_channel.length}),
                                   position->since_ns};
}

void positions_set(struct intern_pool *pool, struct thread_positions *positions, const struct thread_position *position)
{
    struct position_entry old = positions->latest;
    positions->latest = intern_position(pool, position);
    bool stood_long = old.place && position->since_ns - old.since_ns >= LONG_STAY_NS;
    intern_release(pool, stood_long ? positions->earlier.place : old.place);
    if (stood_long)
        positions->earlier = old;
}

void positions_release(struct intern_pool *pool, const struct thread_positions *positions)
{
    intern_release(pool, positions->latest.place);
    intern_release(pool, positions->earlier.place);
}

struct thread_position position_of(const struct position_entry *entry)
{
    const struct code_place *place = entry->place;
    return (struct thread_position){place->state,
                                    place->run_state,
                                    entry->since_ns,
                                    place->call,
                                    place->frames,
                                    place->depth,
                                    text_of((const char *)(place->frames + place->depth))};
}

static void mark_sites(const struct code_place *place, uint8_t *marks)
{
    if (!place)
        return;
    if (place->call != NO_CALL)
        marks[place->call] = true;
    for (size_t i = 0; i < place->depth; i++)
        marks[place->frames[i]] = true;
}

void positions_mark_sites(const struct thread_positions *positions, uint8_t *marks)
{
    mark_sites(positions->latest.place, marks);
    mark_sites(positions->earlier.place, marks);
}

/* Leaves its map open. */
static void pack_entry(struct packer *packer, const char *key, const struct position_entry *entry)
{
    struct thread_position position = position_of(entry);
    pack_map(packer, key);
    pack_int(packer, "since", position.since_ns);
    pack_uint(packer, "state", position.state);
    pack_uint(packer, "run_state", position.run_state);
    if (position.call != NO_CALL)
        pack_uint(packer, "call", position.call);
    pack_array(packer, "frames");
    for (size_t i = 0; i < position.depth; i++)
        pack_uint(packer, NULL, position.frames[i]);
    pack_end(packer);
    pack_if_given(packer, "wait_channel", position.wait_channel);
}

void positions_pack(struct packer *packer, const char *key, const struct thread_positions *positions)
{
    if (!positions->latest.place)
        return;
    pack_entry(packer, key, &positions->latest);
    if (positions->earlier.place) {
        pack_entry(packer, "earlier", &positions->earlier);
        pack_end(packer);
    }
    pack_end(packer);
}

static uint32_t check_site(const struct catalog *catalog, struct checker *checker, const msgpack_object *value)
{
    uint64_t number = as_uint(value, UINT64_MAX);
    if (number >= catalog->sites.count || !catalog->sites.items[number])
        check_fail(checker, "it holds a wrong position");
    return (uint32_t)number;
}

static struct position_entry load_entry(struct intern_pool *pool, const struct catalog *catalog,
                                        struct checker *checker, const msgpack_object *map, int64_t time_max_ns)
{
    if (!map)
        return (struct position_entry){0};
    uint32_t frames[STACK_DEPTH_MAX];
    const msgpack_object *numbers = check_array(checker, map, "frames");
    struct thread_position position = {
        .state = (enum thread_state)check_int(checker, map, "state", 0, STATE_BLOCKED, REQUIRED),
        .run_state = (enum run_state)check_int(checker, map, "run_state", 0, RUN_STATE_COUNT - 1, REQUIRED),
        .since_ns = check_int(checker, map, "since", -time_max_ns, time_max_ns, REQUIRED),
        .call = field(map, "call") ? check_site(catalog, checker, field(map, "call")) : NO_CALL,
        .frames = frames,
        .depth = MIN(item_count(numbers), STACK_DEPTH_MAX),
        .wait_channel = check_text(checker, map, "wait_channel", LABEL_LENGTH_MAX),
    };
    for (size_t i = 0; i < position.depth; i++)
        frames[i] = check_site(catalog, checker, item_at(numbers, i));
    return checker->status ? (struct position_entry){0} : intern_position(pool, &position);
}

struct thread_positions positions_load(struct intern_pool *pool, const struct catalog *catalog, struct checker *checker,
                                       const msgpack_object *map, int64_t time_max_ns)
{
    struct position_entry latest = load_entry(pool, catalog, checker, map, time_max_ns);
    return (struct thread_positions){latest, load_entry(pool, catalog, checker, field(map, "earlier"), time_max_ns)};
}
