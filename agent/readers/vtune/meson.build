agent_sources += files(
  'figures.c',
  'hotspots.c',
  'summary.c',
  'vtune.c',
)
