#include "agent/readers/amd/name_store.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/keyed.h"
#include "proto/records.h"

#define LOADED_SIZE_MAX MIB /* then the loaded names are dropped, and loaded again as they come */
#define NOT_LOADED UINT32_MAX

struct entry {
    off_t offset;
    uint32_t length, loaded_at;
};

struct name_store {
    struct budget *budget;
    FILE *file;
    off_t size;
    KEYED(struct entry) entries;
    struct buffer loaded;
};

struct name_store *name_store_create(struct budget *budget)
{
    struct name_store *store = budget_alloc(budget, sizeof *store);
    store->budget = store->entries.indices.budget = store->loaded.budget = budget;
    return store;
}

void name_store_destroy(struct name_store *store)
{
    if (!store)
        return;
    if (store->file)
        fclose(store->file);
    keyed_free(&store->entries);
    buffer_free(&store->loaded);
    budget_free(store->budget, store);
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
    *keyed_add(&store->entries, number) = (struct entry){store->size, (uint32_t)name.length, NOT_LOADED};
    store->size += (off_t)name.length;
    return 0;
}

int name_store_get(struct name_store *store, uint64_t number, struct text *name, struct error *error)
{
    struct entry *entry = keyed_find(&store->entries, number);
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
