agent_sources += files(
  'identity.c',
  'topology.c',
)
