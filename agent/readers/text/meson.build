agent_sources += files(
  'csv.c',
  'number.c',
  'row_frame.c',
  'scan.c',
)
agent_sources += yajl.found() ? files('json_walk.c') : []
