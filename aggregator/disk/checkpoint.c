/* The checkpoint and the files of the archive have one form, with little-endian numbers:
 *
 *   "perfweir" | format, 8 bytes | { size, 8 bytes | entry }... | XXH3-64 of all before it
 *
 * They are read, never mapped: a mapping would count as resident. */
#include "aggregator/disk/checkpoint.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "base/paths.h"
#include "base/replace.h"

#define MAGIC "perfweir"
#define ARCHIVE_DIRECTORY "shelf"

enum { FORMAT = 2, NUMBER_SIZE = 8, HEADER_SIZE = 16 };

static void put(FILE *file, XXH3_state_t *hash, struct text bytes)
{
    if (!bytes.length)
        return;
    XXH3_64bits_update(hash, bytes.bytes, bytes.length);
    fwrite(bytes.bytes, 1, bytes.length, file);
}

static void put_number(FILE *file, XXH3_state_t *hash, uint64_t number)
{
    number = htole64(number);
    put(file, hash, (struct text){(const char *)&number, NUMBER_SIZE});
}

static void put_image(FILE *file, const void *image)
{
    XXH3_state_t hash = {0};
    XXH3_64bits_reset(&hash);
    put(file, &hash, TEXT(MAGIC));
    put_number(file, &hash, FORMAT);
    for (size_t i = 0; i < image_entry_count(image) && !ferror(file); i++) {
        struct text entry = image_entry(image, i);
        put_number(file, &hash, entry.length);
        put(file, &hash, entry);
    }
    put_number(file, &hash, XXH3_64bits_digest(&hash));
}

struct reader {
    FILE *file;
    uint64_t remaining; /* before the checksum */
    struct buffer entry;
};

static bool get_number(FILE *file, uint64_t *number)
{
    bool is_whole = fread(number, NUMBER_SIZE, 1, file) == 1;
    *number = is_whole ? le64toh(*number) : 0;
    return is_whole;
}

static bool has_right_checksum(FILE *file, uint64_t size)
{
    XXH3_state_t hash = {0};
    XXH3_64bits_reset(&hash);
    char block[32 * KIB];
    size_t length;
    for (; size && (length = fread(block, 1, (size_t)MIN(size, sizeof block), file)); size -= length)
        XXH3_64bits_update(&hash, block, length);
    uint64_t checksum;
    return get_number(file, &checksum) && checksum == XXH3_64bits_digest(&hash);
}

/* Checks the header and checksum, and seeks to the first entry. */
static int verify(struct reader *reader, struct error *error)
{
    char magic[sizeof MAGIC] = "";
    uint64_t format;
    struct stat status;
    if (fstat(fileno(reader->file), &status) < 0 || status.st_size < HEADER_SIZE + NUMBER_SIZE)
        return error_set(error, EBADMSG, "it is damaged: it is cut short");
    if (fread(magic, sizeof MAGIC - 1, 1, reader->file) != 1 || !get_number(reader->file, &format))
        return error_set(error, errno, "%m");
    if (strcmp(magic, MAGIC) != 0)
        return error_set(error, EBADMSG, "it is damaged, or not a checkpoint: it does not begin like one");
    if (format > FORMAT)
        return error_set(error, ENOTSUP, "a newer perfweir wrote it in format %" PRIu64 ", and this one reads %d",
                         format, FORMAT);
    uint64_t size = (uint64_t)status.st_size - NUMBER_SIZE;
    if (fseeko(reader->file, 0, SEEK_SET) < 0 || !has_right_checksum(reader->file, size) ||
        fseeko(reader->file, HEADER_SIZE, SEEK_SET) < 0)
        return error_set(error, EBADMSG, "it is damaged: its checksum is wrong");
    reader->remaining = size - HEADER_SIZE;
    return 0;
}

static int next_entry(void *context, struct text *entry, struct error *error)
{
    struct reader *reader = context;
    uint64_t size;
    if (!reader->remaining)
        return 0;
    if (reader->remaining < NUMBER_SIZE || !get_number(reader->file, &size) || size > reader->remaining - NUMBER_SIZE ||
        fread(buffer_reserve(&reader->entry, (size_t)size), 1, (size_t)size, reader->file) != size)
        return error_set(error, EBADMSG, "it is damaged: an entry is cut short");
    reader->remaining -= NUMBER_SIZE + size;
    *entry = (struct text){reader->entry.bytes, (size_t)size};
    return 1;
}

static int read_file(const char *path, image_reader *load, void *loader, struct error *error)
{
    struct reader reader = {.file = fopen(path, "re")};
    if (!reader.file)
        return error_set(error, errno, "cannot read %s: %m", path);
    int status = verify(&reader, error);
    if (status == 0)
        status = load(loader, next_entry, &reader, error);
    fclose(reader.file);
    buffer_free(&reader.entry);
    /* A missing file of the archive must not pass for a missing checkpoint. */
    return status < 0 ? error_set(error, status == -ENOENT ? EBADMSG : -status, "cannot use %s: %s", path, error->text)
                      : status;
}

static void name_archived(const struct checkpoint *checkpoint, uint64_t number, char path[PATH_MAX])
{
    path_format(path, "%s/" ARCHIVE_DIRECTORY "/%" PRIu64, checkpoint->directory, number);
}

static int get_archived(void *context, uint64_t number, image_reader *load, void *loader, struct error *error)
{
    char path[PATH_MAX];
    name_archived(context, number, path);
    return read_file(path, load, loader, error);
}

static int put_archived(void *context, uint64_t number, const struct image *job, struct error *error)
{
    const struct checkpoint *checkpoint = context;
    if (checkpoint->is_read_only)
        return error_set(error, EROFS, "only the aggregator writes to %s", checkpoint->directory);
    char path[PATH_MAX];
    path_format(path, "%s/" ARCHIVE_DIRECTORY, checkpoint->directory);
    mkdir(path, 0700);
    name_archived(checkpoint, number, path);
    return file_replace(path, put_image, job, error);
}

void checkpoint_sweep(const struct checkpoint *checkpoint)
{
    char path[PATH_MAX];
    path_format(path, "%s/" ARCHIVE_DIRECTORY, checkpoint->directory);
    DIR *archive = opendir(path);
    if (!archive)
        return;
    for (const struct dirent *entry; (entry = readdir(archive));) {
        char *end;
        uint64_t number = strtoull(entry->d_name, &end, 10);
        if (!*end && !model_needs_archived(checkpoint->model, number))
            unlinkat(dirfd(archive), entry->d_name, 0);
    }
    closedir(archive);
}

static int load_model(void *context, entry_source *next, void *source, struct error *error)
{
    struct checkpoint *checkpoint = context;
    return model_load(checkpoint->model, next, source, &checkpoint->saved_ns, error);
}

static int open_model(struct checkpoint *checkpoint, struct budget *budget, const char *directory,
                      const struct windows *windows, struct error *error)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s/" ARCHIVE_DIRECTORY "/%" PRIu64 ".new", directory, UINT64_MAX))
        return error_set(error, ENAMETOOLONG, "%s is too long a path for a state directory", directory);
    checkpoint->directory = text_copy(NULL, text_of(directory));
    checkpoint->model = model_create(budget, windows, &(struct archive_files){checkpoint, put_archived, get_archived});
    path_format(path, "%s/" CHECKPOINT_FILE, directory);
    return read_file(path, load_model, checkpoint, error);
}

int checkpoint_open(struct checkpoint *checkpoint, struct budget *budget, const char *directory, struct error *error)
{
    *checkpoint = (struct checkpoint){.is_read_only = true};
    return open_model(checkpoint, budget, directory, &(struct windows){0}, error);
}

int checkpoint_resume(struct checkpoint *checkpoint, struct budget *budget, const char *directory,
                      const struct windows *windows, struct error *error)
{
    *checkpoint = (struct checkpoint){0};
    int status = open_model(checkpoint, budget, directory, windows, error);
    if (status == 0 || status == -ENOENT)
        return 0;
    return error_set(error, -status, "%s. It is left as it is; to start afresh, move it away or choose another --dir",
                     error->text);
}

int checkpoint_write(const struct checkpoint *checkpoint, const struct image *image, struct error *error)
{
    char path[PATH_MAX];
    path_format(path, "%s/" CHECKPOINT_FILE, checkpoint->directory);
    return file_replace(path, put_image, image, error);
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    model_destroy(checkpoint->model);
    budget_free(NULL, checkpoint->directory);
    *checkpoint = (struct checkpoint){0};
}
