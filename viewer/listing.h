/* The user's jobs, gathered from their state directories into one document. docs/commands.md has its keys. */
#ifndef VIEWER_LISTING_H
#define VIEWER_LISTING_H

#include "base/buffer.h"
#include "proto/state.h"

/* Appends the jobs of the directory that `state` names, or else of the `top` newest (0 is all), newest first. Returns
 * how many directories could not be read, and says why of each unless `is_quiet`; or an error if there is no listing.
 */
int listing_pack(struct buffer *out, const struct state_options *state, size_t top, bool is_quiet, struct error *error);

#endif
