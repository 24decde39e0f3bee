agent_sources += files(
  'name_table.c',
  'ring_reader.c',
  'segment.c',
  'shm_reader.c',
)
