cli_sources += files('compat.c', 'eu_stack.c', 'gstack.c')
