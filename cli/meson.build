cli_shared_library = static_library('cli_shared', files(
  'commands.c',
  'config.c',
  'episodes.c',
  'help.c',
  'options.c',
  'state.c',
), c_args: strict, dependencies: [libconfig, proto])
cli_shared = declare_dependency(link_with: cli_shared_library, dependencies: [agent, libconfig, proto])

supervision = declare_dependency(
  link_with: static_library('supervision', files(
    'run/daemon_options.c',
    'run/election.c',
    'run/gpu.c',
    'run/limits.c',
    'run/spawn.c',
    'run/supervisor.c',
  ) + group_sources, c_args: strict, dependencies: [cli_shared]),
  dependencies: [cli_shared])

subdir('views')
subdir('web')

viewers = declare_dependency(
  link_with: static_library('viewers', files(
    'compare.c',
    'jobs.c',
    'listing.c',
    'report.c',
    'source.c',
    'tail.c',
    'viewer.c',
  ), html_sources, web_sources, c_args: strict + web_arguments,
  dependencies: [agent, aggregator, cli_shared, microhttpd, views]),
  dependencies: [agent, aggregator, cli_shared, microhttpd, views])

subdir('top')

wrapper_sources = files(
  'main.c',
  'run/command.c',
  'run/local_socket.c',
  'run/node.c',
  'run/ordinal.c',
  'run/program.c',
  'run/routing.c',
  'run/run.c',
  'run/run_names.c',
  'run/witness.c',
  'run/wrapper.c',
)
viewer_sources = files(
  'doctor.c',
  'run/attach.c',
  'run/ending.c',
  'viewer_main.c',
)

agent_main_sources = files(
  'agent_files.c',
  'agent_main.c',
  'live/monitor.c',
  'live/processes.c',
  'live/programs.c',
)

# The top meson.build makes these, so that they lie side by side in the build directory, as they do once installed.
executables = {
  'perfweir-agent': {'sources': agent_main_sources, 'libraries': [agent, cli_shared]},
  'perfweir-aggregator': {'sources': files('aggregator_main.c', 'finding_hook.c', 'handshake_memory.c'),
                          'libraries': [aggregator, cli_shared, views]},
  'perfweir-viewer': {'sources': viewer_sources, 'libraries': [supervision, top, viewers]},
  'perfweir': {'sources': wrapper_sources, 'libraries': [supervision]},
}
if has_loops
  executables += {'perfweir-loops': {'sources': files('loops_main.c'), 'libraries': [loops, agent]}}
endif
