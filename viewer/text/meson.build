viewer_sources += files(
  'canvas.c',
  'channels.c',
  'comparison.c',
  'counters.c',
  'figures.c',
  'headline.c',
  'heat.c',
  'history.c',
  'lists.c',
  'table.c',
  'text.c',
  'topology.c',
)
