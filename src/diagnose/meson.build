sources += files('../report/wait.c')
