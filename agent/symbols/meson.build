agent_sources += files(
  'address_space.c',
  'eh_frame.c',
  'elf_file.c',
  'frame_index.c',
  'jit_blocks.c',
  'jit_code.c',
  'jit_index.c',
  'loaded_image.c',
  'maps.c',
  'module_file.c',
  'modules.c',
  'symbols.c',
)
