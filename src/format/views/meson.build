sources += files('call_tree.c', 'eu_stack.c', 'folded.c', 'gdb.c', 'html.c', 'listing.c', 'tree.c')
sources += custom_target(
  'html_page',
  input: ['page/page.html', 'page/page.css', 'page/flame.js', 'page/graph.js', 'page/page.js'],
  output: 'html_page.c',
  command: [find_program('page/embed.sh'), '@INPUT@'],
  capture: true,
)
