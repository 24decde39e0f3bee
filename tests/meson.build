cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# tests/test_unit.py runs every program built here.
unit_tests = {
  'base': [base],
  'readers': [agent],
  'delivery': [aggregator],
  'outbox': [agent],
  'views': [cli_shared],
}
foreach name, layers : unit_tests
  executable('unit-' + name, 'unit' / name + '.c', dependencies: layers + [cmocka])
endforeach

executable('simulator', 'simulator.c', dependencies: [aggregator])

subdir('emit')
subdir('fuzz')
executable('ticker', 'ticker.c', dependencies: [agent])
