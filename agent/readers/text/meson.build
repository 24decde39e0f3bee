agent_sources += files(
  'csv.c',
  'number.c',
  'scan.c',
)
agent_sources += yajl.found() ? files('json_walk.c') : []
