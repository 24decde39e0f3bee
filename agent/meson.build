agent_sources = files(
  'batch/batcher.c',
  'batch/counter_set.c',
  'batch/open_table.c',
  'batch/scope.c',
  'outbox.c',
  'rules.c',
  'uplink.c',
  'categories.c',
  'naming.c',
  'feed/families.c',
  'feed/feed.c',
  'feed/feeder.c',
  'feed/listing.c',
  'feed/progress.c',
  'feed/reading.c',
  'feed/source.c',
  'readers/counters.c',
  'readers/dispatch_csv.c',
  'readers/dispatches.c',
  'readers/folders.c',
  'readers/formats.c',
  'readers/id_ranges.c',
  'readers/input.c',
  'readers/number.c',
  'readers/rocprof_text.c',
  'readers/scan.c',
  'readers/table.c',
  'readers/wide_columns.c',
)
agent_libraries = [
  proto,
  dependency('zlib'),
  xxhash,
  cc.find_library('stdc++'), # for its demangler
]

agent = declare_dependency(
  link_with: static_library('agent', agent_sources, c_args: strict, dependencies: agent_libraries),
  dependencies: agent_libraries)
