agent_sources += files(
  'address_space.c',
  'eh_frame.c',
  'elf_file.c',
  'module_files.c',
  'modules.c',
  'symbols.c',
)
