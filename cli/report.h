/* The report, for commands other than `report`. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <stdio.h>

#include "base/error.h"

/* Prints the text report of a state directory, from its aggregator or else its checkpoint, fitted to `file`. */
int report_directory(FILE *file, const char *dir, struct error *error);

#endif
