aggregator_sources = files(
  'addresses.c',
  'answers.c',
  'cadence.c', 'ceiling.c',
  'checkpoint.c',
  'credit.c',
  'keys.c',
  'listener.c',
  'lock.c',
  'offset.c',
  'outflow.c',
  'peers.c',
  'requests.c',
  'rush.c',
  'saver.c',
  'server.c',
  'streams.c',
)
aggregator_libraries = [
  proto,
]
subdir('model')

aggregator = declare_dependency(
  link_with: static_library('aggregator', aggregator_sources, c_args: strict, dependencies: aggregator_libraries),
  dependencies: aggregator_libraries)
