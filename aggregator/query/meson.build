aggregator_sources += files(
  'counter_sums.c',
  'counter_table.c',
  'history.c',
  'metrics.c',
  'placement.c',
  'ranking.c',
  'rollup.c',
  'rows.c',
  'sites.c',
  'span.c',
  'spread.c',
  'workers.c',
)
