cli_sources += files('archive.c', 'command_watch.c', 'heartbeat.c', 'watch.c', 'watched.c')
