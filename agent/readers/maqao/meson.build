agent_sources += files(
  'functions.c',
  'lprof.c',
  'maqao.c',
  'topology.c',
)
