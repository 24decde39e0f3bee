/* read_file PATH: reads a file into batches and drops them, which times a reader without the model behind it. */
#include "agent/files/scheduler.h"

static int drop(void *context, struct text frame, struct error *error)
{
    (void)context, (void)frame, (void)error;
    return 0;
}

int main(int argc, char **argv)
{
    struct budget budget = {0};
    struct outbox *outbox = outbox_create_direct(&budget, drop, NULL);
    struct file_options options = {.paths = (const char *const *)argv + 1, .path_count = (size_t)argc - 1};
    struct file_outcome outcome = scheduler_run(&budget, outbox, &options);
    outbox_destroy(outbox);
    return (int)outcome.status;
}
