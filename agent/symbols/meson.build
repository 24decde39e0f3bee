agent_sources += files(
  'eh_frame.c',
  'elf_file.c',
  'modules.c',
  'symbols.c',
)
