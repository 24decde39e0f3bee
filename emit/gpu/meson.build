# `perfweir run` finds the adapters and the counter sets here, in the build directory or once installed.
gpu_directory = get_option('bindir') / '../lib/perfweir'
foreach set : ['all', 'atomics', 'hits', 'latency']
  custom_target(input: meson.project_source_root() / 'configs/gpu-counters' / set + '.set', output: set + '.set',
                command: ['cp', '@INPUT@', '@OUTPUT@'], install: true, install_dir: gpu_directory)
endforeach

group_sources = files('groups.c')
counting_sources = group_sources + files('kernel_names.c', 'rotation.c')
adapters = {}

rocm = get_option('amd_dir')
rocprofiler = cc.find_library('rocprofiler-sdk', dirs: rocm / 'lib', required: get_option('amd'))
rocm_headers = declare_dependency(compile_args: ['-isystem', rocm / 'include', '-D__HIP_PLATFORM_AMD__'])
if rocprofiler.found() and cc.has_header_symbol('rocprofiler-sdk/rocprofiler.h', 'rocprofiler_create_counter_config',
                                                dependencies: rocm_headers, required: get_option('amd'))
  adapters += {'amd': {'sources': counting_sources, 'libraries': [rocprofiler, rocm_headers], 'rpath': rocm / 'lib'}}
  sdk = rocm / 'lib/librocprofiler-sdk.so'
  custom_target(output: 'rocprofiler-sdk', command: ['ln', '-sfn', sdk, '@OUTPUT@'], build_by_default: true)
  install_symlink('rocprofiler-sdk', pointing_to: sdk, install_dir: gpu_directory)
endif

# The driver, which has the functions named cu..., is loaded before the adapter; the toolkit has a stub to link with.
cuda = get_option('nvidia_dir')
cupti_dirs = [cuda / 'lib64', cuda / 'extras/CUPTI/lib64', cuda / 'lib']
cupti = cc.find_library('cupti', dirs: cupti_dirs, required: get_option('nvidia'))
driver = cc.find_library('cuda', dirs: [cuda / 'lib64/stubs', cuda / 'lib/stubs'], required: get_option('nvidia'))
cuda_headers = declare_dependency(compile_args: ['-isystem', cuda / 'include', '-isystem', cuda / 'extras/CUPTI/include'])
if cupti.found() and driver.found() and cc.has_header_symbol('cupti.h', 'CUpti_ActivityKernel9',
                                                             dependencies: cuda_headers, required: get_option('nvidia'))
  adapters += {'nvidia': {'sources': [], 'libraries': [cupti, driver, cuda_headers], 'rpath': ':'.join(cupti_dirs)}}
endif

# Each has a hidden copy of libperfweir, with the thread-local storage that a library loaded late can always get.
foreach name, adapter : adapters
  shared_module('perfweir-' + name, name + '.c', adapter['sources'], library_sources, c_args: strict,
                link_args: '-Wl,-z,nodelete', include_directories: root, dependencies: [adapter['libraries'], threads],
                gnu_symbol_visibility: 'hidden', install: true, install_dir: gpu_directory,
                install_rpath: adapter['rpath'])
endforeach
