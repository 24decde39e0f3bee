agent_sources += files(
  'csv.c',
  'json_walk.c',
  'lines.c',
  'number.c',
  'scan.c',
)
