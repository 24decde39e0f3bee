agent_sources = files(
  'batch/batcher.c',
  'batch/counter_set.c',
  'batch/open_table.c',
  'batch/scope.c',
  'outbox.c',
  'uplink.c',
  'categories.c',
  'naming.c',
  'readers/formats.c',
  'readers/input.c',
  'readers/number.c',
  'readers/table.c',
)
agent_libraries = [
  proto,
  cc.find_library('stdc++'), # for its demangler
]

agent = declare_dependency(
  link_with: static_library('agent', agent_sources, c_args: strict, dependencies: agent_libraries),
  dependencies: agent_libraries)
