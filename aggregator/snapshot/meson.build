aggregator_sources += files(
  'cores.c',
  'counters.c',
  'job.c',
  'members.c',
  'sites.c',
  'snapshot.c',
  'writer.c',
)
