agent_sources += files(
  'monitor.c',
  'processes.c',
  'programs.c',
)
