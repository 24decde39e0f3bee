agent_sources += files(
  'batcher.c',
  'batcher_names.c',
  'counter_set.c',
  'open_table.c',
  'outbox.c',
  'scope.c',
  'uplink.c',
)
