/* A model or a job in its stored form: a list of entries. save.c writes them, and load.c reads them in the same order.
 */
#ifndef AGGREGATOR_MODEL_IMAGE_H
#define AGGREGATOR_MODEL_IMAGE_H

#include "base/budget.h"
#include "base/error.h"
#include "base/text.h"

/* Its entries stay unchanged until image_destroy, so that another thread can write them while the model goes on. */
struct image;
size_t image_entry_count(const struct image *image);
struct text image_entry(const struct image *image, size_t index);
void image_destroy(struct image *image);

/* Gives 1 and the next entry, which lasts until the next call; 0 at the end; or an error. */
typedef int entry_source(void *context, struct text *entry, struct error *error);
typedef int image_reader(void *context, entry_source *next, void *source, struct error *error);

struct job;
struct image *job_save(struct job *job);

/* What job_load reads into. It sets `job` on success, and `skipped` to how many unknown items and rows it left out. */
struct loaded_job {
    struct budget *budget;
    struct job *job;
    uint64_t skipped;
};
image_reader job_load;

/* The ledger's cause for those. */
#define SKIPPED_CAUSE "a newer perfweir stored data of a kind that this one leaves out"

#endif
