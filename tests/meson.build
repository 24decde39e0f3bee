cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# project/test_unit.py runs each.
unit_tests = {
  'agent/unit_batcher_stacks': [agent, aggregator],
  'agent/unit_bell': [agent, libperfweir],
  'agent/unit_jit_index': agent,
  'agent/unit_lacking': agent,
  'agent/unit_outbox': agent,
  'agent/unit_readers': agent,
  'agent/unit_sampler': agent,
  'aggregator/unit_ceiling': aggregator,
  'aggregator/unit_delivery': aggregator,
  'aggregator/unit_listener': aggregator,
  'aggregator/unit_store': aggregator,
  'base/unit_base': base,
  'proto/unit_columns': proto,
  'viewer/unit_views': viewer,
}
if stack_library.found()
  unit_tests += {'agent/unit_python_callers': agent, 'agent/unit_python_places': agent, 'agent/unit_unwinder': agent}
endif
foreach path, layer : unit_tests
  executable(path.split('/')[1], path + '.c', dependencies: [layer, cmocka])
endforeach

executable('simulator', 'helpers/simulator.c', dependencies: aggregator)
executable('ticker', 'helpers/ticker.c', dependencies: agent)
executable('made-up-gpu', 'helpers/programs/made_up_gpu.c', counting_sources, dependencies: libperfweir,
           include_directories: root)
# The tests compile these for each MPI. This tells the linter where a header is.
mpi = dependency('mpich', required: false, include_type: 'system')
if mpi.found()
  executable('ranks', 'helpers/programs/ranks.c', dependencies: mpi, build_by_default: false)
  executable('verdict-ranks', 'helpers/programs/verdicts/ranks.c', dependencies: mpi, build_by_default: false)
  executable('mpi-calls', 'helpers/programs/calls/mpi.c', 'helpers/programs/calls/lag.c', dependencies: mpi,
             build_by_default: false)
endif

subdir('emit')
subdir('fuzz')
subdir('helpers/gpus')
