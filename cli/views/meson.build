views = declare_dependency(
  link_with: static_library('views', files(
    'canvas.c',
    'channels.c',
    'comparison.c',
    'counters.c',
    'csv.c',
    'figures.c',
    'headline.c',
    'heat.c',
    'history.c',
    'json.c',
    'lists.c',
    'table.c',
    'text.c',
    'topology.c',
    'view.c',
  ), c_args: strict, dependencies: [proto]),
  dependencies: [proto])
