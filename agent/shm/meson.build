agent_sources += files(
  'bell.c',
  'name_table.c',
  'ring_reader.c',
  'segment.c',
  'shm_reader.c',
)
