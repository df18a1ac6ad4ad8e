foreach name, place : {
  'stackdump.bash': ['bash-completion/completions', 'stackdump'],
  'stackdump.zsh': ['zsh/site-functions', '_stackdump'],
  'stackdump.fish': ['fish/vendor_completions.d', 'stackdump.fish'],
}
  install_data(name, install_dir: get_option('datadir') / place[0], rename: place[1])
endforeach
