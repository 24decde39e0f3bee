aggregator_sources += files(
  'analysis.c',
  'caches.c',
  'findings.c',
  'functions.c',
  'hardware.c',
  'scalar_loops.c',
  'slowdown.c',
  'stalls.c',
  'stragglers.c',
  'waiting.c',
)
