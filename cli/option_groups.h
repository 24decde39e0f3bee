/* Options that several commands share. Beside each table is the type that it fills. */
#pragma once

#include "cli/options.h"

extern const struct option_spec sampler_option_table[];   /* struct sampler_options */
extern const struct option_spec rule_option_table[];      /* struct word_list */
extern const struct option_spec state_option_table[];     /* struct state_options */
extern const struct option_spec state_dir_option_table[]; /* state_options, no --endpoint */
extern const struct option_spec settle_option_table[];    /* int64_t */
extern const struct option_spec input_option_table[];     /* struct input_options */
extern const struct option_spec viewer_option_table[];    /* struct viewer_options */
