agent_sources += files(
  'exit_watch.c',
  'identity.c',
  'memory.c',
  'tcp_traffic.c',
  'topology.c',
)
