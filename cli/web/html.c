#include "cli/web/html.h"

#include "base/shorten.h"
#include "cli/views/figures.h"
#include "cli/views/json.h"

enum { SHORT_NAME_WIDTH = 56, KEY_SIZE_MAX = 64 };

/* What stands before and after the page's data; embed.py makes them. */
extern const char page_head[], page_tail[];

static bool lists_sites(struct text key)
{
    return text_is(key, "regions") || text_is(key, "functions") || text_is(key, "kernels") || text_is(key, "loops");
}

static size_t pack_list(struct packer *packer, const char *key, const msgpack_object *list, size_t sites_max);

/* Leaves out what is nil. Only lists of jobs and of sites lead to names, so all else is copied as it is. */
static void pack_entries(struct packer *packer, const msgpack_object *map)
{
    each_entry (entry, map) {
        char key[KEY_SIZE_MAX];
        snprintf(key, sizeof key, "%.*s", TEXT_ARGS(as_text(&entry->key)));
        if (entry->val.type == MSGPACK_OBJECT_ARRAY && (lists_sites(text_of(key)) || strcmp(key, "jobs") == 0))
            pack_list(packer, key, &entry->val, lists_sites(text_of(key)) ? SIZE_MAX : 0);
        else if (entry->val.type != MSGPACK_OBJECT_NIL)
            pack_copy(packer, key, &entry->val);
    }
}

/* `sites_max` is 0 for a list of anything else, which is not cut. Returns how many rows were left out. */
static size_t pack_list(struct packer *packer, const char *key, const msgpack_object *list, size_t sites_max)
{
    size_t name_count = MIN(item_count(list), sites_max), count = sites_max ? name_count : item_count(list);
    struct text *names = budget_alloc(NULL, (name_count + 1) * sizeof *names);
    struct buffer *short_names = budget_alloc(NULL, (name_count + 1) * sizeof *short_names);
    for (size_t i = 0; i < name_count; i++)
        names[i] = text_at(item_at(list, i), "name");
    names_shorten(short_names, names, name_count, SHORT_NAME_WIDTH);
    pack_array(packer, key);
    for (size_t i = 0; i < count; i++) {
        pack_map(packer, NULL);
        pack_entries(packer, item_at(list, i));
        if (i < name_count) {
            pack_text(packer, "short_name", buffer_text(&short_names[i]));
            buffer_free(&short_names[i]);
        }
        pack_end(packer);
    }
    pack_end(packer);
    budget_free(NULL, short_names);
    budget_free(NULL, names);
    return item_count(list) - count;
}

static void begin_answer(struct packer *packer, const struct query *query)
{
    struct buffer message = {0};
    query_pack(&message, query);
    struct unpacker unpacker = {0};
    pack_map(packer, NULL);
    pack_copy(packer, "query", unpack(&unpacker, buffer_text(&message), message.length, &(struct error){{0}}));
    unpacker_free(&unpacker);
    buffer_free(&message);
}

static void finish_answer(FILE *file, struct packer *packer)
{
    pack_end(packer);
    struct unpacker unpacker = {0};
    json_write_line(file, unpack(&unpacker, buffer_text(packer->out), packer->out->length, &(struct error){{0}}));
    unpacker_free(&unpacker);
    buffer_free(packer->out);
}

void html_write_snapshot(FILE *file, const struct snapshot *snapshot, const struct query *query)
{
    struct packer packer = {.out = &(struct buffer){0}};
    begin_answer(&packer, query);
    pack_bool(&packer, "is_live", snapshot->is_live);
    pack_map(&packer, "snapshot");
    pack_entries(&packer, snapshot->root);
    pack_end(&packer);
    finish_answer(file, &packer);
}

void html_write_list(FILE *file, const struct snapshot *snapshot, const struct query *query, size_t sites_max)
{
    const msgpack_object *job = item_at(field(snapshot->root, "jobs"), 0);
    char list[KEY_SIZE_MAX];
    snprintf(list, sizeof list, "%.*s", TEXT_ARGS(query->uncut));
    struct packer packer = {.out = &(struct buffer){0}};
    begin_answer(&packer, query);
    size_t left_out = pack_list(&packer, "rows", field(job, list), lists_sites(query->uncut) ? sites_max : 0);
    pack_uint(&packer, "omitted", left_out + as_uint(field(field(job, "omitted"), list), 0));
    finish_answer(file, &packer);
}

/* Only `<` can end a script element or change how it is read, and in JSON it stands only within strings. */
static void write_in_script(FILE *file, struct text json)
{
    for (const char *bracket; (bracket = memchr(json.bytes, '<', json.length));) {
        size_t length = (size_t)(bracket - json.bytes);
        fwrite(json.bytes, 1, length, file);
        fputs("\\u003c", file);
        json = text_skip(json, length + 1);
    }
    fwrite(json.bytes, 1, json.length, file);
}

void html_write_page(FILE *file, struct text answers)
{
    fputs(page_head, file);
    write_in_script(file, answers);
    fputs(page_tail, file);
}
