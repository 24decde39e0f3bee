/* Input formats. A format is one file, which defines a `struct format`, and a row in FORMATS below.
 *
 *   file -> words.h (gzip, UTF-16, line ends) -> format [-> csv.h, number.h] [-> dispatches.h] -> batcher
 *
 * A reader is a state machine that is handed its input. The same input must give the same calls to the batcher, since a
 * restarted agent finds its position by reading again from the start with the batcher muted. Batches are sealed between
 * any two calls, so ids last only as batcher.h says, and one call adds a few hundred records at most. */
#pragma once

#include "agent/delivery/batcher.h"
#include "base/keyed.h"
#include "base/log.h"

enum {
    LINE_LENGTH_MAX = 1024 * 1024,
    LINES_AT_ONCE_MAX = MAP_MANY_MAX,
    LINE_PADDING = 64, /* this many bytes before and after a line can be read */
};

/* The state of --pace, which replays at the recorded speed. */
struct pacer {
    bool enabled, started;
    uint64_t first_ns; /* the first recorded time */
    int64_t start_ns;  /* and when it was read, on the monotonic clock */
    int64_t due_ns;    /* of the record that is being held back; 0 if none is */
};

bool pacer_is_due(struct pacer *pacer, uint64_t recorded_ns);

/* A record of several lines, as one of them shows it. All zeros is none. */
struct record_mark {
    uint64_t id;   /* a hash of its id and start */
    uint64_t part; /* 0 if it has a start; else a hash of the line's counter or XCD, which a second run would repeat */
};

static inline bool record_marks_join(struct record_mark one, struct record_mark other)
{
    return one.id && one.id == other.id && (!one.part || one.part != other.part);
}

/* Records whose call and times another piece of a rotated file has given. */
struct counted_records {
    const struct record_mark *marks;
    const struct id_range *ids;
    size_t mark_count, id_count;
};

/* Shows whether rows were lost between two pieces of a file whose dispatch ids come one after the other. */
struct id_sequence {
    uint64_t next;    /* one more than the highest; 0 before the first */
    uint64_t awaited; /* the `next` of the piece before, until this one has come so far */
    bool has_gap, skips_awaited;
};

static inline void id_sequence_add(struct id_sequence *sequence, uint64_t id)
{
    if (sequence->awaited && id >= sequence->awaited) {
        sequence->skips_awaited = id > sequence->awaited;
        sequence->awaited = sequence->next = 0;
    }
    sequence->has_gap |= sequence->next && id > sequence->next;
    sequence->next = MAX(sequence->next, id + 1);
}

/* One file, as its reader sees it. */
struct input {
    struct budget *budget;
    struct batcher *batcher;   /* starts with `job` and `node` selected */
    const char *path;          /* as the user wrote it, or "standard input" */
    const char *absolute_path; /* "" for a pipe */
    bool is_named;             /* on the command line, not found in a folder */
    uint64_t line;             /* the number of the latest line; 0 if the format has none */
    struct text job, node;
    struct text preview; /* during `create`: the file's first text, or as much as a pipe has given */
    bool has_ended;      /* and not just paused */
    bool is_cut;         /* the latest line has no line feed */

    /* For a record of several lines, which a rotation may split. */
    uint64_t start_ns;              /* of the latest that was taken apart, or 0 */
    struct record_mark record;      /* the same */
    struct counted_records counted; /* by the other pieces */
    bool opens_record;              /* the reader sets it on the first line */
    bool is_after_header;           /* the latest line was another run's, whose dispatch ids are to be forgotten */
    struct id_sequence sequence;
    struct id_ranges *dispatch_ids; /* the reader's, if it counts each id once */

    /* The rest belongs to the functions below, to dispatches.h and to agent/files/. */
    bool job_is_chosen, node_is_chosen, among_others, muted;
    struct map *claims;      /* counter -> the `turn` of the files that supply it; NULL outside a group */
    uint32_t turn;           /* its order of precedence in its group; only turn 0 gives calls and times */
    bool has_row, has_stamp; /* set by input_note_row */
    bool has_bad_row;        /* a row was rejected, even if muted */
    bool forgives;           /* do not report a bad row: more of it is expected */
    uint64_t rejected;
    char *job_copy, *node_copy; /* override `job` and `node`, or NULL */
    uint32_t other_site;        /* the id of (other) in the selected job and node, */
    uint64_t other_epoch;       /* valid in this input_id_epoch */
    uint64_t selection_count;
    struct log_limit *log_limit;
    struct pacer pacer;
};

/* Ids from the batcher hold while this stays the same. It is never 0. */
static inline uint64_t input_id_epoch(const struct input *input)
{
    return batcher_generation(input->batcher) + input->selection_count;
}

/* Marks the latest line as a row of data. A stamped row holds a time or a process id, so no other run writes the same
 * row. A growing format must call this at least for its first row, by which the file is identified. */
static inline void input_note_row(struct input *input, bool is_stamped)
{
    input->has_row = true;
    input->has_stamp |= is_stamped;
}

/* Skips the latest line: says "PATH:LINE: DETAIL; row skipped", within a rate limit, and counts `cause` in the ledger.
 * The cause is a constant phrase, such as "wrong number of fields". */
void input_reject(struct input *input, const char *cause, const char *detail_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Selects a job of its own for one run of a summary table. `run` is its name in the file, and is empty if the file is
 * one run. Runs of different files never share a job. */
void input_select_run(struct input *input, struct text run);

/* Selects one job for all the files of a directory. */
void input_select_folder(struct input *input, struct text directory);

/* Selects, in the same job, a node that the file or its name gives, unless the user has chosen one. */
void input_select_node(struct input *input, struct text node);

/* For --pace: whether a record made at `recorded_ns`, on any clock, is due. If not, `line` and `flush` must return 0
 * with nothing changed, and are called again later. `chunk` carries on; the next chunk waits. */
static inline bool input_is_due(struct input *input, uint64_t recorded_ns)
{
    return !input->pacer.enabled || input->muted || pacer_is_due(&input->pacer, recorded_ns);
}

void input_free(struct input *input);

#define SQLITE_MARK "SQLite format 3"

/* What a format is recognised by. */
struct preview {
    const char *path; /* absolute; "" for a pipe */
    struct text name; /* its last part, without ".gz" */

    /* The first 256 KiB, as UTF-8. Of input that is still arriving, the whole lines so far; `recognise` is then called
     * again as more come. line_next in words.h walks through it. */
    struct text head;
};

/* Files of one group describe the same run, in the same format or not. Those with the lowest precedence are read. The
 * others are skipped, or with `adds_counters` give just the counters that no file before them has. */
struct membership {
    uint64_t group; /* a hash, usually of the directory; 0 for a file that stands alone */
    uint64_t precedence;
    bool adds_counters;
};

/* A negative errno from a reader ends the file; what it has added stays. Its caller puts the path and line before the
 * error's text. */
struct format {
    const char *title; /* in the list of what is read: "rocprof v1 text" */
    bool (*recognise)(const struct preview *preview);
    struct membership (*find_group)(const struct preview *preview); /* may be NULL */

    void *(*create)(struct input *input); /* the input outlasts the reader */
    void (*destroy)(void *reader);

    /* A format has one of these two, or neither if it opens `input->path` itself, in `flush`. Blank lines are passed
     * on; line ends and byte-order marks are not. Chunks have at most 32 KiB. Neither outlasts the call. */
    int (*line)(void *reader, struct text line, struct error *error);
    int (*chunk)(void *reader, struct text chunk, struct error *error);

    /* A faster `line` for 1 to LINES_AT_ONCE_MAX lines. It takes the first few that are whole records and need no
     * message, and returns how many; `line` gets the next. It is not called under --pace. May be NULL. */
    size_t (*lines)(void *reader, const struct text *lines, size_t count);

    /* The input has ended: adds the records that are still pending. Returns 1 to be called again, which is how long
     * work is cut into steps, and 0 when done. May be NULL. */
    int (*flush)(void *reader, struct error *error);

    /* Whether the file is written while the program runs. If so, `flush` is also called at pauses, and more lines may
     * follow. If not, a followed file is read once it stops changing. */
    bool grows;

    bool needs_header; /* its rows mean nothing without the text above the first */
    bool is_stamped;   /* files do not grow, and each holds a process id */

    bool runs_program; /* on the file; so it is read only if the user has named it */

    /* The library that this build was made without. The format is then recognised, and has no reader. */
    const char *lacks;
};

/* A row for each `struct format NAME_format`, in the order in which they are tried: those with a sure signature come
 * before those that go by the look of a line. */
#define FORMATS(ROW)     \
    ROW(perf_data)       \
    ROW(rocpd)           \
    ROW(rocprof_json)    \
    ROW(pytorch)         \
    ROW(perf_stat_json)  \
    ROW(rocprof_text)    \
    ROW(dispatch_csv)    \
    ROW(kernel_stats)    \
    ROW(lprof)           \
    ROW(maqao_functions) \
    ROW(maqao_threads)   \
    ROW(maqao_topology)  \
    ROW(vtune)           \
    ROW(perf_script)     \
    ROW(perf_stat)       \
    ROW(perf_stat_plain) \
    ROW(folded)

#define DECLARE_FORMAT(name) extern const struct format name##_format;
FORMATS(DECLARE_FORMAT)

/* The first format that matches, or NULL. */
const struct format *format_find(const struct preview *preview);

/* For the head of a file that no format recognises: what it is and how to get one that is read, or NULL. */
const char *format_advice(struct text head);

/* Appends all formats' titles, comma-separated. */
void format_list(struct buffer *list);
