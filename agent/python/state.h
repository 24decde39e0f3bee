/* What the files behind python.h share. */
#pragma once

#include "agent/python/builds.h"
#include "agent/python/callers.h"
#include "agent/python/python.h"

struct python_thread {
    uint64_t state; /* its PyThreadState; 0 if not known */
    int64_t search_due_ns;
    bool lacks_prompt_walk;
    uint32_t sample_count;
    uint32_t last_sample;         /* its number */
    struct frame_values previous; /* of its last vote */
};

struct python_process {
    struct build *build;
    struct codes codes; /* its memory's descriptor is negative if that was refused */
    struct callers callers;
    KEYED(struct python_thread *) threads;
    int64_t opened_ns, sampled_ns;
    unsigned owed_walks; /* for the samples whose callers no walk had found */
};

struct python_sample {
    struct python_process *process;
    struct python_thread *thread;
    uint32_t tid, number_in_thread;
    int64_t time_ns;
    bool is_native_complete;

    uint32_t first_loop, loop_count; /* in `loops`; and in `tops`, once it has them */
    uint32_t first_top;
    bool has_tops;
    uint64_t native;           /* as in struct tops; also 0 if asleep, or before Python 3.11 */
    struct hashed_slots entry; /* its call into that code */
    bool is_asleep;            /* its frames are those of its own walk */

    enum own_walk own;
    uint32_t own_link;
    uint32_t first_frame, depth; /* in `frames` */
    enum rivalry rivalry;        /* when its frames were found */
    bool is_cut;
};

struct python {
    struct budget *parent, budget; /* the latter counts what is forgotten when it grows too large */
    struct tasks *tasks;
    struct batcher *batcher;
    struct builds builds;
    struct python_functions functions;
    ARRAY(struct python_process *) processes;
    struct map process_indices; /* by pid */

    ARRAY(struct python_sample) samples;
    size_t followed_count, resolved_count; /* of the first samples */
    ARRAY(struct frame_values) loops;
    ARRAY(struct python_frame) tops, frames;
    int64_t sampled_ns; /* of the sample whose successor is to have a prompt walk */
    unsigned need;      /* for so many more samples, each is to have a walk of its own */
};

/* The process that runs `build` at that bias. NULL if its memory cannot be read. */
struct python_process *python_process_of(struct python *python, const struct process *process, struct build *build,
                                         const struct module *module, uint64_t bias, int64_t time_ns);
struct python_thread *python_thread_of(struct python_process *process, uint32_t tid);

/* Drops the processes that have ended or long been idle, and all that was read if it has grown too large. With
 * `drops_all`, all processes. No sample may be left. */
void python_tidy_processes(struct python *python, bool drops_all);

/* The sample's Python frames, without any whose name is in doubt. False if it has none. */
bool python_confirmed_frames(struct python *python, struct python_sample *sample, struct python_walk *stack);
