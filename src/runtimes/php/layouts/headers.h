/* What scripts/make-layout compiles to learn a release's structs. */
#include <main/php.h>

#include <Zend/zend_generators.h>
#if PHP_VERSION_ID >= 80100
#include <Zend/zend_fibers.h>
#endif

enum constants { CALL_IS_TOP = ZEND_CALL_TOP };
