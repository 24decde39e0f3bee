# libperfweir needs libc alone. Since glibc 2.34 that includes pthread_atfork.
library_sources = files('attachment.c', 'names.c', 'records.c')
threads = dependency('threads')

# With any other model of thread-local storage, a thread's first call could make the loader allocate.
both = both_libraries('perfweir', library_sources, c_args: strict + ['-ftls-model=initial-exec', '-fno-plt'],
                      link_args: '-Wl,-z,nodelete', include_directories: root, dependencies: threads,
                      version: meson.project_version(), soversion: 0, install: true)
libperfweir = declare_dependency(link_with: both, include_directories: '.', dependencies: threads)

install_headers('perfweir.h')
install_man('libperfweir.3')
install_data('example.c', install_dir: get_option('datadir') / 'doc/perfweir')
import('pkgconfig').generate(both, description: 'Tells perfweir of regions, counters, progress and GPU dispatches')
