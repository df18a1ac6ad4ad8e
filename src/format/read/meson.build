sources += files('decode.c', 'documents.c', 'fields.c', 'report_reader.c')
