agent_sources += files(
  'hot_function.c',
  'hot_loops.c',
)
