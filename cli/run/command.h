/* The command line that `run` was given. */
#pragma once

#include <stdbool.h>

/* Whether exec would find the program and, for a script, its interpreter. */
bool command_exists(const char *name);

/* Execs `words`. On failure, logs why and returns a shell's exit status. */
int command_exec(char **words);
