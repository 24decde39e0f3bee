agent_sources += files(
  'functions.c',
  'lprof.c',
  'maqao.c',
  'threads.c',
  'topology.c',
)
