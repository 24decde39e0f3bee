if stack_library.found()
  agent_sources += files(
    'builds.c',
    'callers.c',
    'codes.c',
    'functions.c',
    'interpreter.c',
    'layouts.c',
    'lines.c',
    'memory.c',
    'mixed_stack.c',
    'native_call.c',
    'places.c',
    'processes.c',
    'samples.c',
    'walk.c',
  )
endif
