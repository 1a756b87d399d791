/* What Python looks up in the libraries that it loads. exports.py is made from this, with cffi's `emit_python_code`. */

#include <stdint.h>

void dataflow_run(void *context, void **arguments); /* of a program */
void dataflow_routine(void);                        /* of a routine; only its address is taken */

/* Of the runtime. */
extern int dataflow_one_thread;
int dataflow_threads(void);
int64_t dataflow_release_memory(void);
void dataflow_append_caller(uintptr_t list, uintptr_t fault_type);
