/* The commands of the `perfweir` executable. Each gets argv from its own name on, and returns the exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#endif
