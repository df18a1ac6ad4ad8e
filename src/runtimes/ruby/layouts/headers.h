/* What scripts/make-layout compiles to learn a release's structs. */
#define RBIMPL_STDCKDINT_H /* it may ask for a header of a newer compiler */
#include <vm_core.h>

#include <iseq.h>
#include <ractor_core.h>
#include <ruby/version.h>

/* These three are in no header. Only their beginnings are given. */

/* cont.c */
struct rb_fiber_struct {
    struct {
        int kind_and_arguments[3];
        VALUE self_and_value[2];
        void *saved_stacks[6];
        rb_execution_context_t saved_ec;
    } cont;
};

/* thread_sync.c */
struct rb_mutex_struct {
#if RUBY_API_VERSION_MAJOR >= 4
    rb_serial_t ec_serial;
    rb_thread_t *th;
#else
    rb_fiber_t *fiber;
#endif
};

/* ext/monitor/monitor.c */
struct rb_monitor {
    long count;
    VALUE owner, mutex;
};
