cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# tests/test_unit.py runs every program built here.
unit_tests = {
  'base': [base],
  'columns': [proto],
  'readers': [agent],
  'lacking': [agent],
  'sampler': [agent],
  'delivery': [aggregator],
  'listener': [aggregator],
  'outbox': [agent],
  'views': [cli_shared],
}
foreach name, layers : unit_tests
  executable('unit-' + name, 'unit' / name + '.c', dependencies: layers + [cmocka])
endforeach

executable('simulator', 'simulator.c', dependencies: [aggregator])
# The tests compile it for each MPI. This tells the linter where a header is.
mpi = dependency('mpich', required: false, include_type: 'system')
if mpi.found()
  executable('ranks', 'programs/ranks.c', dependencies: mpi, build_by_default: false)
endif

subdir('emit')
executable('made-up-gpu', 'emit/made_up_gpu.c', counting_sources, dependencies: libperfweir, include_directories: root)
subdir('fuzz')
executable('ticker', 'ticker.c', dependencies: [agent])
