/* Stands in for libFuzzer, with any compiler: runs a target on each file and on mutations of it that are the same every
 * time.
 *
 *   fuzz-NAME MUTATIONS WITNESS FILE...        after a crash, WITNESS holds the input that caused it
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/buffer.h"
#include "tests/fuzz/target.h"
#include "tests/helpers/testing.h"

#define SEED_SIZE_MAX MIB

enum { EDITS_MAX = 4, STRETCH_MAX = 64 };

static const char *const tokens[] = {
    "\n", ",", "\"", " ", "\t", ";", "-", ".", "0", "(", "]", "1e400", "4294967296", "18446744073709551615", "\xff",
};

/* Replaces a stretch with nothing, a random byte, a token or another stretch. */
static void edit(uint64_t *seed, struct buffer *input)
{
    struct text old = buffer_text(input);
    size_t at = random_below(seed, old.length + 1);
    char byte = (char)random_next(seed);
    struct text other = text_skip(old, random_below(seed, old.length + 1));
    struct text insertions[4] = {TEXT(""), {&byte, 1}, text_of(tokens[random_below(seed, COUNT_OF(tokens))])};
    insertions[3] = text_head(other, random_below(seed, STRETCH_MAX));
    struct text inserted = insertions[random_below(seed, COUNT_OF(insertions))];
    struct text rest = text_skip(old, at + (random_below(seed, 2) ? inserted.length : random_below(seed, 8)));

    struct buffer edited = {0};
    buffer_append(&edited, old.bytes, at);
    buffer_append(&edited, inserted.bytes, inserted.length);
    buffer_append(&edited, rest.bytes, random_below(seed, 32) ? rest.length : 0);
    buffer_free(input);
    *input = edited;
}

/* The copy has no spare room, in which a read past the end would go unseen. */
static void run(struct text input, int witness)
{
    uint8_t *copy = budget_alloc(NULL, input.length);
    if (input.length)
        memcpy(copy, input.bytes, input.length);
    require(pwrite(witness, copy, input.length, 0) >= 0 && ftruncate(witness, (off_t)input.length) == 0, "%m");
    LLVMFuzzerTestOneInput(copy, input.length);
    budget_free(NULL, copy);
}

static void run_file(const char *path, unsigned long mutations, int witness)
{
    static char bytes[SEED_SIZE_MAX];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(file, bytes, sizeof bytes);
    require(size >= 0, "%s: %m", path);
    close(file);

    struct text original = {bytes, (size_t)size};
    uint64_t seed = text_hash(original, 0);
    run(original, witness);
    for (unsigned long i = 0; i < mutations; i++) {
        struct buffer input = {0};
        buffer_append(&input, original.bytes, original.length);
        for (uint64_t edits = 1 + random_below(&seed, EDITS_MAX); edits > 0; edits--)
            edit(&seed, &input);
        run(buffer_text(&input), witness);
        buffer_free(&input);
    }
}

int main(int argc, char **argv)
{
    require(argc > 3, "usage: %s MUTATIONS WITNESS FILE...", argv[0]);
    int witness = open(argv[2], O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    require(witness >= 0, "%s: %m", argv[2]);
    for (int i = 3; i < argc; i++)
        run_file(argv[i], strtoul(argv[1], NULL, 10), witness);
    close(witness);
    return 0;
}
