proto_sources += files(
  'addresses.c',
  'client.c',
  'connection.c',
  'endpoint.c',
  'socket.c',
)
