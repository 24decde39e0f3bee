# Programs that the tests run under `perfweir run`. They need libperfweir alone, so they are cross-built with it.
if not get_option('tests').disabled()
  executable('emitter', '../helpers/programs/emitter.c', dependencies: libperfweir, include_directories: root)
endif
