sources += files('decode.c', 'documents.c', 'node.c', 'records.c', 'report_reader.c')
