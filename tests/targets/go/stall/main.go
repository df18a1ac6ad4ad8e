// stall N: N goroutines wait, and one computes.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync"
)

var laps int

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	var started sync.WaitGroup
	started.Add(count)
	never := make(chan int)
	for i := 0; i < count; i++ {
		go func() { started.Done(); <-never }()
	}
	started.Wait()
	fmt.Println("ready")
	for {
		laps++
	}
}
