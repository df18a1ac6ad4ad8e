// Goroutines in every kind of wait. Commands on standard input:
// "stack" prints runtime.Stack, "spin" and "churn" start goroutines that run, "park N" adds waiters.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	never   = make(chan int)
	counter uint64
	// Filled by the files that need cgo.
	extras []func()
)

func inlinedInner(c chan int) int { return <-c }
func inlinedOuter(c chan int) int { return inlinedInner(c) + 1 }

//go:noinline
func receiver() { counter += uint64(inlinedOuter(never)) }

//go:noinline
func sender(c chan<- int) { c <- 1 }

//go:noinline
func selector() {
	select {
	case <-never:
	case <-make(chan int):
	}
}

//go:noinline
func recurse(depth int) int {
	if depth == 0 {
		return <-never
	}
	return recurse(depth-1) + 1
}

type table[T any] struct{ lock sync.Mutex }

//go:noinline
func (t *table[T]) lockTwice() {
	t.lock.Lock()
	t.lock.Lock()
}

//go:noinline
func inSyscall() {
	var ends [2]int
	syscall.Pipe(ends[:])
	for {
		syscall.Read(ends[0], make([]byte, 1))
	}
}

//go:noinline
func locked() {
	runtime.LockOSThread()
	<-never
}

//go:noinline
func faults(pointer *int) {
	defer func() { <-never }()
	*pointer = 1
}

//go:noinline
func spin() {
	for {
		atomic.AddUint64(&counter, 1)
	}
}

//go:noinline
func grow(depth int) int {
	var padding [256]byte
	padding[depth%256] = byte(time.Now().Nanosecond())
	if depth == 0 {
		runtime.Gosched()
		return len(make([]byte, 40000+int(padding[0])))
	}
	return grow(depth-1) + int(padding[depth%7])
}

//go:noinline
func churnEven(done chan int) { done <- grow(40) }

//go:noinline
func churnOdd(done chan int) { done <- grow(9) }

func churn() {
	done := make(chan int)
	for {
		go churnEven(done)
		go churnOdd(done)
		<-done
		<-done
	}
}

func allStacks() string {
	buffer := make([]byte, 1<<20)
	return string(buffer[:runtime.Stack(buffer, true)])
}

func startWaiters() {
	reader, writer, err := os.Pipe()
	if err != nil {
		panic(err)
	}
	go func() {
		reader.Read(make([]byte, 1))
		writer.Close()
	}()
	go receiver()
	go sender(make(chan int))
	go selector()
	go recurse(40)
	go new(table[string]).lockTwice()
	go time.Sleep(1000 * time.Hour)
	go inSyscall()
	go locked()
	go faults(nil)
	for _, extra := range extras {
		extra()
	}
}

func main() {
	const setPtracer = 0x59616d61
	syscall.RawSyscall(syscall.SYS_PRCTL, setPtracer, ^uintptr(0), 0)
	startWaiters()
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); fmt.Println("done") {
		command, argument, _ := strings.Cut(input.Text(), " ")
		switch command {
		case "stack":
			fmt.Println(allStacks())
		case "spin":
			go spin()
			for atomic.LoadUint64(&counter) == 0 {
				runtime.Gosched()
			}
		case "churn":
			go churn()
		case "park":
			for count, _ := strconv.Atoi(argument); count > 0; count-- {
				go recurse(5)
			}
		}
	}
}
