aggregator_sources += files(
  'cores.c',
  'counters.c',
  'job.c',
  'members.c',
  'page.c',
  'sites.c',
  'snapshot.c',
)
