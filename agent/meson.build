agent_sources = files(
  'batch/batcher.c',
  'batch/counter_set.c',
  'batch/open_table.c',
  'batch/scope.c',
  'lookup.c',
  'outbox.c',
  'rules.c',
  'uplink.c',
  'categories.c',
  'naming.c',
  'identity.c',
  'procfs.c',
  'taps/glossary.c',
  'taps/ring_reader.c',
  'taps/segment.c',
  'taps/segment_view.c',
  'taps/taps.c',
  'readers/counters.c',
  'readers/dispatch_csv.c',
  'readers/dispatches.c',
  'readers/folders.c',
  'readers/formats.c',
  'readers/id_ranges.c',
  'readers/input.c',
  'readers/lprof.c',
  'readers/maqao.c',
  'readers/maqao_functions.c',
  'readers/maqao_threads.c',
  'readers/maqao_topology.c',
  'readers/number.c',
  'readers/perf_events.c',
  'readers/perf_sample.c',
  'readers/perf_script.c',
  'readers/perf_stat.c',
  'readers/profiles.c',
  'readers/rocpd.c',
  'readers/rocprof_json.c',
  'readers/rocprof_text.c',
  'readers/row_frame.c',
  'readers/scan.c',
  'readers/table.c',
  'readers/vtune.c',
  'readers/vtune_figures.c',
  'readers/vtune_summary.c',
  'readers/vtune_table.c',
  'readers/wide_columns.c',
)
subdir('files')
subdir('sampler')
agent_libraries = [
  proto,
  dependency('iconv'),
  dependency('zlib'),
  xxhash,
  dependency('libelf'),
  cc.find_library('stdc++'), # for its demangler
]

sqlite = dependency('sqlite3', required: get_option('sqlite'))
yajl = dependency('yajl', version: '>= 2', required: get_option('yajl'), include_type: 'system')
agent_libraries += declare_dependency(
  dependencies: [sqlite, yajl],
  compile_args: ['-DHAVE_SQLITE=@0@'.format(sqlite.found().to_int()), '-DHAVE_YAJL=@0@'.format(yajl.found().to_int())])
if yajl.found()
  agent_sources += files('readers/json_walk.c', 'readers/name_store.c')
endif

hwloc = dependency('hwloc', version: '>= 2.1', required: get_option('hwloc'), include_type: 'system')
agent_libraries += declare_dependency(dependencies: hwloc,
                                      compile_args: '-DHAVE_HWLOC=@0@'.format(hwloc.found().to_int()))

subdir('loops')
agent_libraries += declare_dependency(compile_args: '-DHAVE_LOOPS=@0@'.format(has_loops.to_int()))

agent = declare_dependency(
  link_with: static_library('agent', agent_sources, c_args: strict, dependencies: agent_libraries),
  dependencies: agent_libraries)
