/* How each of perfweir's executables ends. docs/commands.md lists these. */
#pragma once

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_REJECTED_INPUT = 3,
    EXIT_DIRECTORY_TAKEN = 4, /* of `serve`: another aggregator has the state directory */
};
