package main

import (
	"os"
	"sync"
)

var both sync.WaitGroup

func cross(first, second *sync.Mutex) {
	first.Lock()
	defer first.Unlock()
	both.Done()
	both.Wait()
	second.Lock()
}

func inner() {
	os.Stdout.WriteString("ready\n")
	os.Stdin.Read(make([]byte, 1)) // line: inner
}

func outer() {
	inner() // line: outer
}

func main() {
	var a, b sync.Mutex
	both.Add(2)
	go cross(&a, &b)
	go cross(&b, &a)
	outer()
}
