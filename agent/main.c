#include "agent/main.h"

#include "agent/live/programs.h"

enum exit_status agent_main(struct agent_settings *settings, const struct state *state)
{
    settings->link.endpoint_path = state->endpoint;
    if (settings->files.path_count)
        return agent_send_files(&settings->link, &settings->files);
    struct monitor_options options = {.link = &settings->link,
                                      .node = settings->files.node,
                                      .sampling = settings->sampling,
                                      .is_quiet = settings->is_supervised || settings->processes.of_job,
                                      .is_supervised = settings->is_supervised};
    settings->processes.job = settings->files.job;
    return settings->watches_programs ? agent_watch_programs(&options, settings->files.job)
                                      : agent_watch_processes(&options, &settings->processes);
}
