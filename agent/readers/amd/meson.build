agent_sources += files(
  'counters.c',
  'dispatch_csv.c',
  'dispatches.c',
  'folders.c',
  'id_ranges.c',
  'rocpd.c',
  'rocprof_json.c',
  'rocprof_text.c',
  'wide_columns.c',
)
agent_sources += yajl.found() ? files('name_store.c') : []
