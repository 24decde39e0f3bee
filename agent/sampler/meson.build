agent_sources += files(
  'counters.c',
  'counting.c',
  'event_list.c',
  'perf_clock.c',
  'proc_stats.c',
  'rings.c',
  'sampler.c',
  'tasks.c',
  'thread_counters.c',
)
