agent_sources += files(
  'families.c',
  'feed.c',
  'feeder.c',
  'listing.c',
  'progress.c',
  'reading.c',
  'source.c',
)
