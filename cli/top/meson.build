ncurses = dependency('ncursesw', required: get_option('ncurses'), include_type: 'system')
top_sources = files('command.c')
if ncurses.found()
  top_sources += files('browser.c', 'fetcher.c', 'keys.c', 'screens.c', 'session.c', 'terminal.c')
endif
top_libraries = [viewers, ncurses]

top = declare_dependency(
  link_with: static_library('top', top_sources, dependencies: top_libraries,
                            c_args: strict + ['-DHAVE_NCURSES=@0@'.format(ncurses.found().to_int())]),
  dependencies: top_libraries)
