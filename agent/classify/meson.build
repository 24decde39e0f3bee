agent_sources += files(
  'categories.c',
  'naming.c',
)
