#include "agent/files/progress.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"

#define ERASE_LINE "\033[K"
#define WITHOUT_WRAPPING(text) "\033[?7l" text "\033[?7h"
#define FIRST_DRAW_NS SECOND_NS
#define REDRAW_NS (100 * MILLISECOND_NS)

enum { BAR_WIDTH = 24 };

/* The cursor goes back to the start of the line, so that a message overwrites the bar. */
static void draw(const char *path, uint64_t done, uint64_t size)
{
    static const char filled[BAR_WIDTH + 1] = "========================";
    struct buffer name = {0};
    const char *slash = strrchr(path, '/');
    buffer_append_printable(&name, text_of(slash ? slash + 1 : path));
    double share = done < size ? (double)done / (double)size : 1;
    fprintf(stderr, WITHOUT_WRAPPING("[%-*.*s] %3d%% of %s  %s") ERASE_LINE "\r", BAR_WIDTH, (int)(share * BAR_WIDTH),
            filled, (int)(share * 100), size_label((size_t)MIN(size, SIZE_MAX)).text, buffer_string(&name));
    buffer_free(&name);
}

void progress_show(struct progress *progress, const struct file *file)
{
    int64_t now_ns = clock_monotonic_ns();
    if (!progress->due_ns || progress->file != file->order) {
        progress_clear(progress);
        *progress = (struct progress){.file = file->order, .due_ns = now_ns + FIRST_DRAW_NS};
    }
    if (now_ns < progress->due_ns)
        return;
    draw(file->path, byte_stream_raw_offset(file->transfer->parser->bytes), file->size);
    progress->is_drawn = true;
    progress->due_ns = now_ns + REDRAW_NS;
}

void progress_clear(struct progress *progress)
{
    if (progress->is_drawn)
        fputs(ERASE_LINE, stderr);
    *progress = (struct progress){0};
}
