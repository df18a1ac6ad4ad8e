// From Go to C and back, twice. It then waits in C, or with an argument in Go.
package main

/*
#include <unistd.h>
extern void visit(int);
static volatile int sink;
static __attribute__((noinline)) void store_wait(void) { pause(); sink = 1; }
static __attribute__((noinline)) void store_each(int depth) { visit(depth); sink = 2; }
*/
import "C"
import (
	"fmt"
	"os"
	"time"
)

//export visit
func visit(depth C.int) {
	if depth > 0 {
		C.store_each(depth - 1)
		return
	}
	fmt.Println("ready")
	if len(os.Args) > 1 {
		time.Sleep(time.Hour)
	}
	C.store_wait()
}

func main() { C.store_each(1) }
