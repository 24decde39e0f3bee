agent_sources += files(
  'formats.c',
  'input.c',
  'profiles.c',
)
foreach folder : ['amd', 'maqao', 'perf', 'text', 'vtune']
  subdir(folder)
endforeach
