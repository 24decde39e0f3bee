/* file -> [packed -> inflate] -> [wide -> iconv] -> text
 *
 * Everything starts out being read into `text`. When its first bytes show a wrapping, they move a stage back. */
#include "agent/feed/source.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

#include "base/clock.h"

#define READ_SIZE (128 * KIB)
#define HOLE_PATIENCE_NS (10 * SECOND_NS) /* then the NULs are taken to be the file's own */

enum { MARK_SIZE = 2, TAIL_SIZE = 256, GZIP_WINDOW_BITS = 16 + MAX_WBITS };

struct source {
    struct budget *budget;
    struct source_options options;
    int descriptor; /* -1 while it rests */
    uint64_t raw_offset;
    enum source_state state; /* of the latest read */

    char tail[TAIL_SIZE]; /* the last raw bytes, by which a growing file is known again */
    int64_t hole_since_ns;

    bool is_sniffed, is_gzip, is_utf16, is_within_member;
    z_stream gzip;
    iconv_t converter;
    struct buffer packed, wide;

    struct buffer text; /* LINE_PADDING, what is consumed and hashed, what is consumed, what is pending */
    size_t hashed, consumed;
    uint64_t offset;
    XXH3_state_t *hash;
};

static void close_file(struct source *source)
{
    if (source->options.path && source->descriptor >= 0)
        close(source->descriptor);
    source->descriptor = -1;
}

static int open_file(struct source *source, struct error *error)
{
    const char *path = source->options.path;
    struct stat status;
    source->descriptor = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : STDIN_FILENO;
    if (source->descriptor < 0 || fstat(source->descriptor, &status) < 0)
        return error_set(error, errno, "cannot open it: %m");
    uint64_t inode = XXH3_64bits_withSeed(&status.st_ino, sizeof status.st_ino, status.st_dev);
    if (source->options.inode && inode != source->options.inode) {
        close_file(source);
        return error_set(error, ESTALE, "it was replaced while it was being read");
    }
    source->options.inode = inode;
    return 0;
}

int source_open(struct budget *budget, const struct source_options *options, struct source **opened,
                struct error *error)
{
    struct source *source = budget_alloc(budget, sizeof *source);
    source->budget = source->packed.budget = source->wide.budget = source->text.budget = budget;
    source->options = *options;
    memset(buffer_reserve(&source->text, (size_t)2 * LINE_PADDING), 0, (size_t)2 * LINE_PADDING);
    source->text.length = source->hashed = source->consumed = LINE_PADDING;
    int status = open_file(source, error);
    if (status == 0 && options->is_hashed && XXH3_64bits_reset(source->hash = XXH3_createState()) != XXH_OK)
        status = error_set(error, ENOMEM, "there is no memory to read it");
    if (status < 0)
        source_release(source);
    *opened = status < 0 ? NULL : source;
    return status;
}

void source_release(struct source *source)
{
    if (!source)
        return;
    close_file(source);
    if (source->is_gzip)
        inflateEnd(&source->gzip);
    if (source->is_utf16)
        iconv_close(source->converter);
    XXH3_freeState(source->hash);
    buffer_free(&source->packed);
    buffer_free(&source->wide);
    buffer_free(&source->text);
    budget_free(source->budget, source);
}

static void drop_front(struct buffer *buffer, size_t length)
{
    buffer->length -= length;
    if (buffer->length)
        memmove(buffer->bytes, buffer->bytes + length, buffer->length);
}

static bool tail_is_unchanged(const struct source *source)
{
    char now[TAIL_SIZE];
    size_t length = (size_t)MIN(source->raw_offset, TAIL_SIZE);
    return pread(source->descriptor, now, length, (off_t)(source->raw_offset - length)) == (ssize_t)length &&
           memcmp(now, source->tail + TAIL_SIZE - length, length) == 0;
}

static void keep_tail(struct source *source, struct text read)
{
    size_t length = MIN(read.length, TAIL_SIZE);
    memmove(source->tail, source->tail + length, TAIL_SIZE - length);
    memcpy(source->tail + TAIL_SIZE - length, read.bytes + read.length - length, length);
}

/* How much of what was read from a growing file of plain text precedes a hole. */
static size_t before_hole(struct source *source, struct text read)
{
    const char *hole = memchr(read.bytes, '\0', read.length);
    if (hole != read.bytes) {
        source->hole_since_ns = 0;
        return hole ? (size_t)(hole - read.bytes) : read.length;
    }
    if (!source->hole_since_ns)
        source->hole_since_ns = clock_monotonic_ns();
    if (clock_monotonic_ns() - source->hole_since_ns >= HOLE_PATIENCE_NS)
        return read.length;
    source->state = SOURCE_HOLED;
    return 0;
}

static ssize_t read_pipe(int descriptor, char *bytes)
{
    struct pollfd readable = {.fd = descriptor, .events = POLLIN};
    if (poll(&readable, 1, 0) > 0)
        return read(descriptor, bytes, READ_SIZE);
    errno = EAGAIN;
    return -1;
}

/* Each of the three stages appends to `out`, and leaves in `state` whether there may be more at once. */
static int read_raw(struct source *source, struct buffer *out, struct error *error)
{
    const struct source_options *options = &source->options;
    if (source->descriptor < 0 && open_file(source, error) < 0)
        return -ESTALE;
    if (options->may_grow && !tail_is_unchanged(source))
        return error_set(error, ESTALE, "it has been rewritten");

    char *bytes = buffer_reserve(out, READ_SIZE + LINE_PADDING);
    ssize_t count = options->is_pipe ? read_pipe(source->descriptor, bytes)
                                     : pread(source->descriptor, bytes, READ_SIZE, (off_t)source->raw_offset);
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        return error_set(error, errno, "cannot read it: %m");
    source->state = count > 0 ? SOURCE_FLOWING : count < 0 || options->may_grow ? SOURCE_STARVED : SOURCE_ENDED;
    if (count <= 0)
        return 0;

    struct text read = {bytes, (size_t)count};
    if (options->may_grow) {
        if (out == &source->text)
            read.length = before_hole(source, read);
        keep_tail(source, read);
    }
    out->length += read.length;
    source->raw_offset += read.length;
    return 0;
}

static int read_inflated(struct source *source, struct buffer *out, struct error *error)
{
    if (!source->is_gzip)
        return read_raw(source, out, error);
    z_stream *gzip = &source->gzip;
    gzip->next_in = (Bytef *)source->packed.bytes;
    gzip->avail_in = (uInt)source->packed.length;
    gzip->next_out = (Bytef *)buffer_reserve(out, READ_SIZE + LINE_PADDING);
    gzip->avail_out = READ_SIZE;
    int result = inflate(gzip, Z_NO_FLUSH);
    drop_front(&source->packed, source->packed.length - gzip->avail_in);
    out->length += READ_SIZE - gzip->avail_out;

    source->state = SOURCE_FLOWING;
    if (result == Z_OK || result == Z_STREAM_END) {
        source->is_within_member = result == Z_OK;
        if (result == Z_STREAM_END)
            inflateReset(gzip); /* `cat` joins gzip files into one */
        return 0;
    }
    if (result != Z_BUF_ERROR)
        return error_set(error, EBADMSG, "its gzip data is damaged: %s", gzip->msg ? gzip->msg : zError(result));
    int status = read_raw(source, &source->packed, error);
    if (status == 0 && source->state == SOURCE_ENDED && source->is_within_member)
        return error_set(error, EBADMSG, "its gzip data ends early; was it copied whole?");
    return status;
}

static int read_converted(struct source *source, struct buffer *out, struct error *error)
{
    if (!source->is_utf16)
        return read_inflated(source, out, error);
    int status = read_inflated(source, &source->wide, error);
    char *from = source->wide.bytes;
    size_t left = source->wide.length, room = 2 * left;
    char *start = buffer_reserve(out, room + LINE_PADDING), *to = start;
    if (left && iconv(source->converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ)
        status = error_set(error, EILSEQ, "it starts as UTF-16 but does not go on so; save it as UTF-8");
    out->length += (size_t)(to - start);
    drop_front(&source->wide, source->wide.length - left);
    return status;
}

static int sniff(struct source *source, struct error *error)
{
    struct text head = source_pending(source);
    struct buffer *stage = NULL;
    if (!source->is_gzip && text_starts_with(head, "\x1f\x8b")) {
        if (inflateInit2(&source->gzip, GZIP_WINDOW_BITS) != Z_OK)
            return error_set(error, ENOMEM, "zlib cannot start");
        source->is_gzip = true;
        stage = &source->packed;
    } else if (text_starts_with(head, "\xff\xfe") || text_starts_with(head, "\xfe\xff")) {
        source->converter = iconv_open("UTF-8", "UTF-16");
        if ((intptr_t)source->converter == -1)
            return error_set(error, errno, "this system cannot convert UTF-16; save it as UTF-8");
        source->is_utf16 = true;
        stage = &source->wide;
    }
    source->is_sniffed = stage != &source->packed;
    if (stage) {
        buffer_append(stage, head.bytes, head.length);
        source->text.length = source->consumed;
    }
    return 0;
}

/* Text that was copied from a web page has these wherever the page kept words together. */
static void replace_no_break_spaces(struct source *source)
{
    static const char mark[] = "\u00a0";
    char *end = source->text.bytes + source->text.length, *to = source->text.bytes + source->consumed, *from = to;
    for (char *at = from; (at = memchr(at, mark[0], (size_t)(end - at))) && ++at < end;) {
        if (*at != mark[1])
            continue;
        size_t length = (size_t)(at - 1 - from);
        to = (char *)memmove(to, from, length) + length;
        *at = ' ';
        from = at;
    }
    if (to != from)
        memmove(to, from, (size_t)(end - from));
    source->text.length -= (size_t)(from - to);
}

static void catch_hash_up(struct source *source)
{
    if (source->hash)
        XXH3_64bits_update(source->hash, source->text.bytes + source->hashed, source->consumed - source->hashed);
    source->hashed = source->consumed;
}

static void drop_consumed(struct source *source)
{
    catch_hash_up(source);
    struct text pending = source_pending(source);
    memmove(source->text.bytes + LINE_PADDING, pending.bytes, pending.length);
    source->text.length = LINE_PADDING + pending.length;
    source->hashed = source->consumed = LINE_PADDING;
}

int source_fill(struct source *source, struct error *error)
{
    drop_consumed(source);
    int status = read_converted(source, &source->text, error);
    if (status == 0 && !source->is_sniffed && source_pending(source).length >= MARK_SIZE)
        status = sniff(source, error);
    replace_no_break_spaces(source);
    return status < 0 ? status : (int)source->state;
}

struct text source_pending(const struct source *source)
{
    return (struct text){source->text.bytes + source->consumed, source->text.length - source->consumed};
}

void source_consume(struct source *source, size_t length)
{
    source->consumed += length;
    source->offset += length;
}

uint64_t source_offset(const struct source *source)
{
    return source->offset;
}

uint64_t source_hash(struct source *source)
{
    catch_hash_up(source);
    return source->hash ? XXH3_64bits_digest(source->hash) : 0;
}

uint64_t source_raw_offset(const struct source *source)
{
    return source->raw_offset;
}

int source_descriptor(const struct source *source)
{
    return source->descriptor;
}

uint64_t source_inode(const struct source *source)
{
    return source->options.inode;
}

static void shrink(struct buffer *buffer)
{
    buffer->capacity = buffer->length + LINE_PADDING;
    buffer->bytes = budget_resize(buffer->budget, buffer->bytes, buffer->capacity);
}

void source_rest(struct source *source)
{
    close_file(source);
    drop_consumed(source);
    shrink(&source->text);
    shrink(&source->packed);
    shrink(&source->wide);
}
