cli_shared = declare_dependency(
  link_with: static_library('cli_shared', files(
    'state.c',
  ), c_args: strict, dependencies: [base]),
  dependencies: [base])

cli_sources = files(
  'main.c',
)
cli_libraries = [
  agent,
  cli_shared,
]

# The top meson.build makes these, so that they lie side by side in the build directory, as they do once installed.
executables = {
  'perfweir': {'sources': cli_sources, 'libraries': cli_libraries},
}
