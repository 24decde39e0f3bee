proto = declare_dependency(
  link_with: static_library('proto', files(
    'batch.c',
    'column.c',
    'client.c',
    'connection.c',
    'control.c',
    'endpoint.c',
    'pack.c',
    'table.c',
    'query.c',
    'record_names.c',
    'records.c',
    'socket.c',
    'unpack.c',
  ), c_args: strict, include_directories: root, dependencies: [base, lz4, msgpack, threads, uv, zmq]),
  include_directories: root, dependencies: [base, lz4, msgpack, threads, uv, zmq])
