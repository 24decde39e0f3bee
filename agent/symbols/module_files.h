/* Finds the files behind a process's code, which may be in a container, or deleted. Each function returns a
 * descriptor, or -1. */
#ifndef AGENT_SYMBOLS_MODULE_FILES_H
#define AGENT_SYMBOLS_MODULE_FILES_H

#include "agent/symbols/elf_file.h"

#define VDSO_PATH "[vdso]"

/* The very file that is mapped, never another that has taken its name. */
int module_file_open(uint32_t pid, const char *path, uint64_t inode);

/* The file to which the symbols of `file` were moved, if it is of the same build. Fills `debug`. */
int module_file_open_debug(uint32_t pid, const char *path, const struct elf_file *file, struct elf_file *debug);

#endif
