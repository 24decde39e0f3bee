agent_sources += files(
  'number.c',
  'row_frame.c',
  'scan.c',
  'table.c',
)
agent_sources += yajl.found() ? files('json_walk.c') : []
