#include "agent/readers/amd/name_store.h"

#include <errno.h>
#include <unistd.h>

#include "proto/records.h"

#define LOADED_SIZE_MAX MIB /* past this, the cache of names is emptied */
#define NOT_LOADED UINT32_MAX

struct stored_name {
    off_t offset;
    uint32_t length, loaded_at;
};

void name_store_clear(struct name_store *store)
{
    if (store->file)
        fclose(store->file);
    store->file = NULL;
    store->size = 0;
    keyed_free(&store->entries);
    buffer_free(&store->loaded);
}

static int refuse(struct error *error)
{
    return error_set(error, errno, "cannot keep kernel names in a temporary file: %s; make room in /tmp",
                     strerror(errno));
}

int name_store_put(struct name_store *store, uint64_t number, struct text name, struct error *error)
{
    if (store->entries.count == STORED_NAMES_MAX)
        return error_set(error, E2BIG, "there are more than %d kernel symbols; profile fewer processes into one file",
                         STORED_NAMES_MAX);
    name = text_head(name, NAME_LENGTH_MAX);
    if ((!store->file && !(store->file = tmpfile())) ||
        (name.length && !fwrite(name.bytes, name.length, 1, store->file)))
        return refuse(error);
    *keyed_add(&store->entries, number) = (struct stored_name){store->size, (uint32_t)name.length, NOT_LOADED};
    store->size += (off_t)name.length;
    return 0;
}

int name_store_get(struct name_store *store, uint64_t number, struct text *name, struct error *error)
{
    struct stored_name *entry = keyed_find(&store->entries, number);
    *name = TEXT("");
    if (!entry)
        return 0;
    if (entry->loaded_at == NOT_LOADED) {
        if (store->loaded.length > LOADED_SIZE_MAX) {
            store->loaded.length = 0;
            array_each (each, &store->entries)
                each->loaded_at = NOT_LOADED;
        }
        char *room = buffer_reserve(&store->loaded, entry->length);
        if (fflush(store->file) != 0 || pread(fileno(store->file), room, entry->length, entry->offset) != entry->length)
            return refuse(error);
        entry->loaded_at = (uint32_t)store->loaded.length;
        store->loaded.length += entry->length;
    }
    *name = (struct text){store->loaded.bytes + entry->loaded_at, entry->length};
    return 0;
}
