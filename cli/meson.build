cli_shared = declare_dependency(
  link_with: static_library('cli_shared', files(
    'episodes.c',
    'state.c',
  ), c_args: strict, dependencies: [proto]),
  dependencies: [proto])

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

cli_sources = files(
  'doctor.c',
  'main.c',
  'run/attach.c',
  'run/ending.c',
  'run/gpu.c',
  'run/keeper.c',
  'run/program.c',
  'run/run.c',
  'run/spawn.c',
) + group_sources
cli_libraries = [
  agent,
  cli_shared,
  top,
  viewers,
]

agent_main_sources = files(
  'agent_files.c',
  'agent_main.c',
  'live/monitor.c',
  'live/processes.c',
  'live/wrappers.c',
)

# The top meson.build makes these, so that they lie side by side in the build directory, as they do once installed.
executables = {
  'perfweir-agent': {'sources': agent_main_sources, 'libraries': [agent, cli_shared]},
  'perfweir-aggregator': {'sources': files('aggregator_main.c', 'finding_hook.c', 'handshake_memory.c'),
                          'libraries': [aggregator, cli_shared, views]},
  'perfweir': {'sources': cli_sources, 'libraries': cli_libraries},
}
if has_loops
  executables += {'perfweir-loops': {'sources': files('loops_main.c'), 'libraries': [loops, agent]}}
endif
