viewer_sources += files(
  'csv.c',
  'prometheus.c',
)
