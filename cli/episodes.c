#include "cli/episodes.h"

#include <math.h>

const struct option_spec settle_option_table[] = {
    {"settle", OPTION_DURATION, 0, "TIME",
     "a finding begins once it has stood this long, and ends once it has been away twice as long", .fallback = "5s"},
    {0},
};

struct episode {
    uint64_t identity;
    struct buffer finding; /* as it was last seen, with its job */
    double first_s, last_s;
    double away_s; /* since when it has been missing; NAN while it stands */
    bool has_begun;
};

static void pack_entries(struct packer *packer, const msgpack_object *map)
{
    struct buffer key = {0};
    each_entry (entry, map) {
        key.length = 0;
        buffer_append(&key, entry->key.via.str.ptr, as_text(&entry->key).length);
        pack_copy(packer, buffer_string(&key), &entry->val);
    }
    buffer_free(&key);
}

static void note(struct episodes *episodes, const msgpack_object *job, const msgpack_object *finding, double now_s)
{
    uint64_t identity = text_hash(as_text(field(job, "name")), 0);
    identity = text_hash(as_text(field(finding, "id")), text_hash(as_text(field(finding, "kind")), identity));
    if (map_get(&episodes->places, identity) == MAP_ABSENT) {
        map_put(&episodes->places, identity, (uint32_t)episodes->all.count);
        *array_push(NULL, &episodes->all) = (struct episode){.identity = identity, .first_s = now_s};
    }
    struct episode *episode = &episodes->all.items[map_get(&episodes->places, identity)];
    episode->last_s = now_s;
    episode->away_s = NAN;
    episode->finding.length = 0;
    struct packer packer = {.out = &episode->finding};
    pack_map(&packer, NULL);
    pack_copy(&packer, "job", field(job, "name"));
    pack_copy(&packer, "window", field(field(job, "window"), "name"));
    pack_entries(&packer, finding);
    pack_end(&packer);
}

static void tell(const struct episodes *episodes, const struct episode *episode, const char *what, double now_s)
{
    struct unpacker unpacker = {0};
    struct buffer event = {0};
    struct packer packer = {.out = &event};
    struct error ignored;
    pack_map(&packer, NULL);
    pack_string(&packer, "event", what);
    pack_double(&packer, "time", now_s);
    pack_double(&packer, "from", episode->first_s);
    pack_double(&packer, "to", episode->away_s);
    pack_entries(&packer, unpack(&unpacker, buffer_text(&episode->finding), episode->finding.length, &ignored));
    pack_end(&packer);
    episodes->listener(episodes->context, unpack(&unpacker, buffer_text(&event), event.length, &ignored));
    unpacker_free(&unpacker);
    buffer_free(&event);
}

/* False once the episode is over, or has come to nothing. */
static bool advance(const struct episodes *episodes, struct episode *episode, double now_s, double settle_s)
{
    if (episode->last_s == now_s) {
        if (!episode->has_begun && now_s - episode->first_s >= settle_s) {
            episode->has_begun = true;
            tell(episodes, episode, "begin", now_s);
        }
        return true;
    }
    episode->away_s = fmin(episode->away_s, now_s);
    bool is_over = now_s - episode->away_s >= 2e-9 * (double)episodes->settle_ns;
    if (episode->has_begun && is_over)
        tell(episodes, episode, "end", now_s);
    return episode->has_begun && !is_over;
}

void episodes_update(struct episodes *episodes, const msgpack_object *snapshot, bool is_settled)
{
    double now_s = as_double(field(snapshot, "time"));
    each_item (job, field(snapshot, "jobs"))
        each_item (finding, field(job, "findings"))
            note(episodes, job, finding, now_s);
    uint32_t kept = 0;
    array_each (episode, &episodes->all) {
        if (advance(episodes, episode, now_s, is_settled ? 0 : 1e-9 * (double)episodes->settle_ns)) {
            map_put(&episodes->places, episode->identity, kept);
            episodes->all.items[kept++] = *episode;
        } else {
            map_remove(&episodes->places, episode->identity);
            buffer_free(&episode->finding);
        }
    }
    episodes->all.count = kept;
}

void episodes_free(struct episodes *episodes)
{
    array_each (episode, &episodes->all)
        buffer_free(&episode->finding);
    array_free(NULL, &episodes->all);
    map_free(&episodes->places);
}
