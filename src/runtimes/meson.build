sources += files('runtimes.c', 'tasks.c')

# Providers are called in this order: those that read a runtime's own records before those that
# search, and exact names before a perf map's.
subdir('registry')
subdir('go')
subdir('julia')
subdir('native')
subdir('dotnet')
subdir('jit')
subdir('jvm')
subdir('perf_map')

provider_rows = ''
foreach provider : providers
  provider_rows += 'ROW(@0@_provider) '.format(provider)
endforeach
configure_file(output: 'provider_list.h', configuration: {'EACH_PROVIDER(ROW)': provider_rows})
