agent_sources += files(
  'events.c',
  'sample.c',
  'script.c',
  'stat.c',
)
