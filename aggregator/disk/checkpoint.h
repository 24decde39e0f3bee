/* What a state directory keeps of a model: the file `checkpoint`, and in `shelf/` the ended jobs that it refers to.
 * docs/reliability.md has the format. */
#pragma once

#include "aggregator/model/model.h"
#include "proto/state.h"

/* A model with its files. It must stay where it is while open. */
struct checkpoint {
    struct model *model;
    int64_t saved_ns; /* the time to take its snapshots at; 0 if it was never saved */
    char *directory;
    bool is_read_only;
};

/* For viewers: loads the model with the windows that it had, and never writes. -ENOENT if the directory has no
 * checkpoint; one that is damaged or from a newer release is refused with the cause. */
int checkpoint_open(struct checkpoint *checkpoint, struct budget *budget, const char *directory, struct error *error);

/* For the aggregator that holds the directory's lock. Without a checkpoint, the model is a new one. */
int checkpoint_resume(struct checkpoint *checkpoint, struct budget *budget, const char *directory,
                      const struct windows *windows, struct error *error);

/* Replaces the checkpoint, whole or not at all, and returns once it is on disk. Any thread may call it. */
int checkpoint_write(const struct checkpoint *checkpoint, const struct image *image, struct error *error);

/* Removes from the archive what nothing refers to. Only right after the last model_save has been written. */
void checkpoint_sweep(const struct checkpoint *checkpoint);

/* Safe after a failed open. */
void checkpoint_close(struct checkpoint *checkpoint);
