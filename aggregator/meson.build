aggregator_sources = files('main.c')
foreach folder : ['disk', 'findings', 'model', 'query', 'server', 'snapshot', 'store']
  subdir(folder)
endforeach
aggregator = declare_dependency(
  link_with: static_library('aggregator', aggregator_sources, c_args: strict, include_directories: root, dependencies: proto),
  include_directories: root, dependencies: proto)
