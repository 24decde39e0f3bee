/* A checkpoint file, whose checksum is mended so that the loader behind it is reached. One that loads must make a model
 * that can be asked, aged and short of memory. */
#include "aggregator/disk/checkpoint.h"

#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/paths.h"
#include "tests/fuzz/models.h"
#include "tests/fuzz/target.h"

static void write_mended(const char *path, const uint8_t *data, size_t size)
{
    uint64_t checksum;
    size -= MIN(size, sizeof checksum);
    checksum = htole64(XXH3_64bits(data, size));
    FILE *file = fopen(path, "we");
    require(file && fwrite(data, 1, size, file) == size && fwrite(&checksum, sizeof checksum, 1, file) == 1 &&
                fclose(file) == 0,
            "%s: %m", path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char directory[PATH_MAX], path[PATH_MAX];
    path_format(directory, "%s/fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    require(mkdtemp(directory) && path_format(path, "%s/" CHECKPOINT_FILE, directory), "%s: %m", directory);
    write_mended(path, data, size);

    struct error error;
    struct checkpoint checkpoint;
    struct budget budget = {.limit = ROOMY_LIMIT};
    if (checkpoint_open(&checkpoint, &budget, directory, &error) == 0) {
        model_examine(checkpoint.model, &budget, checkpoint.saved_ns);
        int64_t later_ns = checkpoint.saved_ns + 1000 * SECOND_NS;
        budget.limit = 1;
        model_advance(checkpoint.model, later_ns);
        model_examine(checkpoint.model, &budget, later_ns);
    }
    checkpoint_close(&checkpoint);
    unlink(path);
    rmdir(directory);
    require(budget.used == 0, "%zu bytes were not given back", budget.used);
    return 0;
}
