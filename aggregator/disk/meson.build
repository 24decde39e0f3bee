aggregator_sources += files(
  'checkpoint.c',
  'keys.c',
  'lock.c',
)
