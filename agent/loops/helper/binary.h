/* An executable or library. Like the rest of this directory, it belongs in the short-lived
 * perfweir-loops, under that process's limits: nothing is counted against a budget. */
#ifndef AGENT_LOOPS_HELPER_BINARY_H
#define AGENT_LOOPS_HELPER_BINARY_H

#include "agent/loops/helper/instruction.h"
#include "agent/symbols/elf_file.h"
#include "base/error.h"

struct binary {
    struct elf_file file, debug;
    bool has_debug; /* a separate file */
    ARRAY(struct extent) segments;
    struct decoder decoder;
    const struct processor *processor;
};

/* The instructions of one function, in order. */
struct code {
    ARRAY(struct instruction) instructions;
    uint64_t hash; /* of its bytes */
};

#define NOWHERE UINT32_MAX

/* `path` is the file's name as process `pid` sees it, by which a separate debug file is found. */
int binary_open(struct binary *binary, int descriptor, uint32_t pid, const char *path, struct error *error);
void binary_close(struct binary *binary);

/* False unless all of it lies in the file. */
bool binary_read(const struct binary *binary, uint64_t address, void *bytes, size_t size);
bool binary_has_code_at(const struct binary *binary, uint64_t address);

/* False, with nothing to free, if it is not instructions from end to end. */
bool binary_decode(struct binary *binary, uint64_t address, uint64_t size, struct code *code);

/* The index of the instruction that holds the address, or NOWHERE. */
uint32_t code_find(const struct code *code, uint64_t address);

/* Turns the calls that do not return into FLOW_STOP. A compiler puts unrelated code after one, and running on into that
 * would close loops that do not exist. */
void dead_ends_mark(struct binary *binary, struct code *code);

#endif
