agent_sources = files(
  'batcher.c',
)
agent_libraries = [
  proto,
]

agent = declare_dependency(
  link_with: static_library('agent', agent_sources, c_args: strict, dependencies: agent_libraries),
  dependencies: agent_libraries)
