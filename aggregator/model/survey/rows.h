/* Reads one node's rows into a survey, in a single pass. */
#ifndef AGGREGATOR_MODEL_SURVEY_ROWS_H
#define AGGREGATOR_MODEL_SURVEY_ROWS_H

#include "aggregator/model/survey/survey.h"

/* `{survey}` is a new one, which serves for one node after another. */
struct row_reader {
    struct survey *survey;
    int64_t covered_until_ns; /* by any node of the job */
    struct merge merge;
    struct node_figures *node;
    struct wide site_classes[CLASS_COUNT];
    ARRAY(struct wide) thread_classes;
    ARRAY(double) inverse_totals;
    ARRAY(uint64_t) shown_masks;
};

/* The merge must have been started, and the node's threads and devices be in the survey with `shown` set. */
void rows_read(struct row_reader *reader, struct node_figures *node);
void row_reader_free(struct row_reader *reader);

#endif
