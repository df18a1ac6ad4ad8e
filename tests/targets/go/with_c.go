package main

/*
#include <pthread.h>
#include <unistd.h>

void calledBack(void);

static __attribute__((noinline)) void sleep_in_c(void) { for (;;) pause(); }
static void call_back(void) { calledBack(); }
static void *thread_body(void *unused) { calledBack(); return unused; }
static void start_c_thread(void) { pthread_t thread; pthread_create(&thread, 0, thread_body, 0); }
*/
import "C"

//go:noinline
func inC() { C.sleep_in_c() }

//go:noinline
func throughC() { C.call_back() }

//export calledBack
func calledBack() { <-never }

// For a host that loads this as a library.
//
//export startInLibrary
func startInLibrary() { startWaiters() }

func init() {
	extras = append(extras, func() {
		go inC()
		go throughC()
		C.start_c_thread()
	})
}
