#include "agent/feed/listing.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/paths.h"

enum { FILE_COUNT_MAX = 100000, DEPTH_MAX = 16 };

/* How a file is named while it is being copied or edited. */
static const char *const passing_suffixes[] = {"~", ".tmp", ".part", ".partial"};

enum naming_of_path { AS_MET, AS_ABSOLUTE, AS_FAILED };

struct walk {
    struct listing *listing;
    size_t root;
    feed_list *found;
};

void listing_free(struct listing *listing)
{
    map_free(&listing->seen);
}

static bool has_seen(const struct listing *listing, const char *path, enum naming_of_path naming)
{
    return map_get(&listing->seen, text_hash(text_of(path), naming)) != MAP_ABSENT;
}

static bool see_first(struct listing *listing, const char *path, enum naming_of_path naming)
{
    bool is_first = !has_seen(listing, path, naming);
    map_put(&listing->seen, text_hash(text_of(path), naming), 0);
    return is_first;
}

/* Says errno, once for each path. What is followed may come and go. */
static void complain(struct listing *listing, const char *path, bool is_named)
{
    int code = errno;
    struct feeding *feeding = listing->feeding;
    if ((code == ENOENT && !is_named) || !see_first(listing, path, AS_FAILED))
        return;
    if (code == ENOENT && feeding->options.follow) {
        log_limited(&feeding->file_limit, "%s: does not exist yet; waiting for it", path);
        return;
    }
    struct error error;
    error_format(&error, "cannot open it: %s", strerror(code));
    feeding_fail(feeding, path, 0, error.text);
}

static bool has_room(struct listing *listing, const char *path)
{
    struct budget *budget = listing->feeding->budget;
    bool is_short = budget && budget->limit && budget_room(budget) < budget->limit / 4;
    if (listing->file_count < FILE_COUNT_MAX && !is_short)
        return true;
    if (!listing->is_full)
        feeding_fail(listing->feeding, path, 0,
                     is_short ? "there is no room for more files; name fewer, or raise --memory"
                              : "there are more than 100,000 files; name fewer");
    listing->is_full = true;
    return false;
}

static void add_feed(struct walk *walk, struct feed *feed, bool is_named)
{
    struct listing *listing = walk->listing;
    feed->root = walk->root;
    feed->is_named = is_named;
    feed->order = listing->file_count++;
    listing->pipe_count += feed->is_pipe;
    *array_push(listing->feeding->budget, walk->found) = feed;
}

static void add_file(struct walk *walk, const char *path, bool is_named)
{
    struct listing *listing = walk->listing;
    char absolute[PATH_MAX];
    if (!has_room(listing, path))
        return;
    if (!realpath(path, absolute))
        complain(listing, path, is_named);
    else if (see_first(listing, path, AS_MET) && see_first(listing, absolute, AS_ABSOLUTE))
        add_feed(walk, feed_create(listing->feeding, path, absolute, false), is_named);
}

static int is_lasting(const struct dirent *entry)
{
    for (size_t i = 0; i < COUNT_OF(passing_suffixes); i++)
        if (text_ends_with(text_of(entry->d_name), passing_suffixes[i]))
            return false;
    return entry->d_name[0] != '.';
}

static void walk_directory(struct walk *walk, const char *directory, int depth);

/* A link is followed to a file but not to a directory, which could lead in a circle. */
static void walk_entry(struct walk *walk, const char *path, int depth)
{
    struct stat status;
    if (has_seen(walk->listing, path, AS_MET))
        return;
    if (lstat(path, &status) < 0)
        complain(walk->listing, path, false);
    else if (S_ISDIR(status.st_mode) && depth < DEPTH_MAX)
        walk_directory(walk, path, depth + 1);
    else if (S_ISDIR(status.st_mode) && see_first(walk->listing, path, AS_MET))
        feeding_fail(walk->listing->feeding, path, 0, "it lies more than 16 directories deep; name it by itself");
    else if (S_ISREG(status.st_mode) || (stat(path, &status) == 0 && S_ISREG(status.st_mode)))
        add_file(walk, path, false);
}

static void walk_directory(struct walk *walk, const char *directory, int depth)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_lasting, versionsort);
    if (count < 0) {
        complain(walk->listing, directory, depth == 0);
        return;
    }
    const char *slash = text_ends_with(text_of(directory), "/") ? "" : "/";
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        if (path_format(path, "%s%s%s", directory, slash, entries[i]->d_name))
            walk_entry(walk, path, depth);
        else if (see_first(walk->listing, directory, AS_FAILED))
            feeding_fail(walk->listing->feeding, directory, 0, "a path in it is too long; move it higher up");
        free(entries[i]);
    }
    free((void *)entries);
}

bool listing_scan(struct listing *listing, size_t root, feed_list *found)
{
    struct walk walk = {listing, root, found};
    const char *path = listing->feeding->options.paths[root];
    bool is_standard_input = strcmp(path, "-") == 0;
    struct stat status = {0};
    if (has_seen(listing, path, AS_MET))
        return false;
    if (!is_standard_input && stat(path, &status) < 0)
        complain(listing, path, true);
    else if (S_ISDIR(status.st_mode))
        walk_directory(&walk, path, 0);
    else if (S_ISREG(status.st_mode))
        add_file(&walk, path, true);
    else if (see_first(listing, path, AS_MET))
        add_feed(&walk, feed_create(listing->feeding, is_standard_input ? NULL : path, "", true), true);
    return S_ISDIR(status.st_mode);
}
