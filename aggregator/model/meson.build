aggregator_sources += files(
  'archive.c',
  'eviction.c',
  'ingest.c',
  'ledger.c',
  'load.c',
  'model.c',
  'records.c',
  'save.c',
  'snapshot.c',
  'stream_table.c',
)
