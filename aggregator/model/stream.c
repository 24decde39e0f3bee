#include <errno.h>

#include "aggregator/model/state.h"
#include "aggregator/query/workers.h"

static uint64_t stream_key(const struct model_stream *stream)
{
    return text_hash((struct text){stream->key, stream->key_length}, 0);
}

struct model_stream *model_find_stream(struct model *model, struct text key)
{
    uint32_t place = map_get(&model->stream_places, text_hash(key, 0));
    return place == MAP_ABSENT ? NULL : &model->streams.items[place]->stream;
}

struct model_stream *model_resolve_stream(struct model *model, struct text key)
{
    uint32_t place = map_get(&model->alias_places, text_hash(key, 0));
    return place == MAP_ABSENT ? model_find_stream(model, key) : &model->streams.items[place]->stream;
}

void stream_keep_note(struct model *model, struct model_stream *stream, struct text note)
{
    if (!note.length)
        return;
    stream->note = memcpy(budget_resize(model->budget, stream->note, note.length), note.bytes, note.length);
    stream->note_size = note.length;
}

static void drop_alias(struct model *model, uint64_t alias)
{
    uint32_t place = map_get(&model->alias_places, alias);
    if (place == MAP_ABSENT)
        return;
    struct stream_entry *entry = model->streams.items[place];
    size_t kept = 0;
    array_each (other, &entry->aliases)
        if (*other != alias)
            entry->aliases.items[kept++] = *other;
    entry->aliases.count = kept;
    map_remove(&model->alias_places, alias);
}

void stream_take_alias(struct model *model, struct stream_entry *entry, uint64_t alias)
{
    enum { ALIAS_COUNT_MAX = 8 };
    drop_alias(model, alias);
    if (entry->aliases.count == ALIAS_COUNT_MAX)
        drop_alias(model, entry->aliases.items[0]);
    *array_push(model->budget, &entry->aliases) = alias;
    map_put(&model->alias_places, alias, map_get(&model->stream_places, stream_key(&entry->stream)));
}

struct stream_entry *model_add_stream(struct model *model, struct text key)
{
    struct stream_entry *entry = budget_alloc(model->budget, sizeof *entry);
    entry->link_places.budget = model->budget;
    entry->stream.key_length = MIN(key.length, sizeof entry->stream.key);
    if (key.length)
        memcpy(entry->stream.key, key.bytes, entry->stream.key_length);
    map_put(&model->stream_places, stream_key(&entry->stream), (uint32_t)model->streams.count);
    *array_push(model->budget, &model->streams) = entry;
    return entry;
}

struct model_stream *model_open_stream(struct model *model, struct text key, int64_t now_ns, struct error *error)
{
    struct model_stream *stream = model_find_stream(model, key);
    if (!stream) {
        model_evict(model, now_ns);
        if (model_is_crowded(model)) {
            error_format(error, "the aggregator has no room for another stream; restart it with a larger --memory");
            return NULL;
        }
        stream = &model_add_stream(model, key)->stream;
    }
    stream_entry_of(stream)->ended = false;
    stream->heard_ns = now_ns;
    stream->disconnected = false;
    model->revision++;
    return stream;
}

void stream_forget_ids(struct model *model, struct stream_entry *entry)
{
    array_each (link, &entry->links) {
        for (size_t kind = 0; kind < NAME_KIND_COUNT; kind++)
            array_free(model->budget, &link->numbers[kind]);
        link->has_blind_sites = false;
    }
    entry->stream.wants_renewal = false;
}

void model_end_stream(struct model *model, struct model_stream *stream, int64_t now_ns)
{
    struct stream_entry *entry = stream_entry_of(stream);
    stream_forget_ids(model, entry);
    array_each (link, &entry->links) {
        link->job->link_count--;
        budget_free(model->budget, link->unit);
        if (--link->node->link_count)
            continue;
        int64_t ended_ns = MIN(MAX(now_ns - link->job->origin_ns, link->job->first_ns), link->job->last_ns);
        array_each (thread, &link->node->threads)
            thread->ended_ns = MIN(thread->ended_ns, ended_ns);
    }
    array_free(model->budget, &entry->links);
    map_free(&entry->link_places);
    entry->ended = true;
    model->revision++;
}

bool model_stream_has_ended(struct model_stream *stream)
{
    return stream_entry_of(stream)->ended;
}

struct text model_stream_job(struct model_stream *stream)
{
    const struct job *job = NULL;
    array_each (link, &stream_entry_of(stream)->links) {
        if (job && job != link->job)
            return TEXT("");
        job = link->job;
    }
    return text_of(job ? job->name : NULL);
}

void model_drop_stream(struct model *model, struct model_stream *stream, int64_t now_ns)
{
    struct stream_entry *entry = stream_entry_of(stream);
    model_end_stream(model, stream, now_ns);
    while (entry->aliases.count)
        drop_alias(model, entry->aliases.items[0]);
    uint32_t place = map_get(&model->stream_places, stream_key(stream));
    struct stream_entry *last = model->streams.items[--model->streams.count];
    model->streams.items[place] = last;
    map_put(&model->stream_places, stream_key(&last->stream), place);
    array_each (alias, &last->aliases)
        map_put(&model->alias_places, *alias, place);
    map_remove(&model->stream_places, stream_key(stream));
    model->dropped_stream_count += stream->applied > 0;
    array_free(model->budget, &entry->aliases);
    budget_free(model->budget, stream->note);
    budget_free(model->budget, stream);
}

enum agent_state stream_state(const struct stream_entry *entry, int64_t now_ns)
{
    int64_t silent_ns = now_ns - entry->stream.heard_ns;
    if (entry->ended)
        return AGENT_ENDED;
    return entry->stream.disconnected || silent_ns >= GONE_AFTER_NS ? AGENT_GONE
           : silent_ns >= LATE_AFTER_NS                             ? AGENT_LATE
                                                                    : AGENT_LIVE;
}

static uint64_t link_key(struct text job, struct text node)
{
    return shown_name_key(job) * 3 + shown_name_key(node);
}

struct link *stream_find_link(const struct stream_entry *entry, struct text job, struct text node)
{
    uint32_t place = map_get(&entry->link_places, link_key(job, node));
    return place == MAP_ABSENT ? NULL : &entry->links.items[place];
}

struct link *stream_add_link(struct model *model, struct stream_entry *entry, struct job *job, struct node *node)
{
    job->link_count++;
    node->link_count++;
    map_put(&entry->link_places, link_key(text_of(job->name), text_of(node->name)), (uint32_t)entry->links.count);
    struct link *link = array_push(model->budget, &entry->links);
    *link = (struct link){.job = job, .node = node};
    return link;
}

/* The names that GCC, Clang and Intel's compilers give the body of a parallel region. */
static bool is_openmp_body(struct text name)
{
    return text_contains(name, TEXT("._omp_fn.")) || text_contains(name, TEXT("omp_outlined")) ||
           text_contains(name, TEXT("$omp$")) || text_contains(name, TEXT("DIR.OMP."));
}

uint32_t site_link_of(const struct catalog *catalog, uint32_t site)
{
    const struct site_entry *entry = catalog->sites.items[site];
    enum time_class class = class_of(entry->category);
    bool openmp = entry->category == CATEGORY_OPENMP || is_openmp_body(site_of(entry).name);
    return site << LINK_SHIFT | (site_is_detail(entry->kind) ? LINK_DETAIL : class | (openmp ? LINK_OPENMP : 0U));
}
