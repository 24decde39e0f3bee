aggregator_sources += files(
  'catalog.c',
  'dispatch_sums.c',
  'downsample.c',
  'job.c',
  'node.c',
  'row.c',
  'sorted_run.c',
  'timeline.c',
  'write_buffer.c',
)
