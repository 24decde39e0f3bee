base = declare_dependency(
  link_with: static_library('base', files(
    'budget.c',
    'buffer.c',
    'error.c',
    'log.c',
    'map.c',
    'memory.c',
    'paths.c',
    'shorten.c',
    'replace.c',
    'tally.c',
    'text.c',
    'units.c',
    'wide.c',
    'width.c',
  ), c_args: strict, include_directories: root, dependencies: [libm, xxhash]),
  include_directories: root, dependencies: [libm, xxhash])
