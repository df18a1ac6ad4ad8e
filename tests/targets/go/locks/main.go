// Waits on each kind of object, and cycles of each kind of lock. With an argument, a healthy
// program whose locks are all contended.
package main

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"time"
)

type Account struct {
	balance int
	audit   sync.Mutex
	lock    sync.Mutex
}

var (
	users, orders, config sync.Mutex
	index                 sync.RWMutex
	jobs                  = make(chan int)
	workers               sync.WaitGroup
	ready                 sync.WaitGroup
)

func meet(both *sync.WaitGroup) {
	both.Done()
	both.Wait()
}

func checkout(both *sync.WaitGroup) {
	users.Lock()
	defer users.Unlock()
	meet(both)
	orders.Lock()
}

// A defer in a loop is not open-coded.
func refund(both *sync.WaitGroup) {
	for _, lock := range []*sync.Mutex{&orders} {
		lock.Lock()
		defer lock.Unlock()
	}
	meet(both)
	users.Lock()
}

func (from *Account) pay(to *Account, both *sync.WaitGroup) {
	defer fmt.Print()
	from.lock.Lock()
	defer from.lock.Unlock()
	meet(both)
	to.lock.Lock()
}

//go:noinline
func lookUp() {
	index.RLock()
	defer index.RUnlock()
}

func reader(held chan int) {
	index.RLock()
	defer func() { index.RUnlock() }()
	close(held)
	for index.TryRLock() {
		index.RUnlock()
		runtime.Gosched()
	}
	lookUp()
}

func writer(held chan int) {
	<-held
	index.Lock()
}

func holder(held chan int) {
	config.Lock()
	defer config.Unlock()
	close(held)
	select {}
}

func queued(held chan int) {
	<-held
	config.Lock()
	defer config.Unlock()
}

// It has deferred an unlock, but has let go.
func inCond(condition *sync.Cond, lock *sync.Mutex, held chan int) {
	lock.Lock()
	defer lock.Unlock()
	close(held)
	condition.Wait()
}

func behindCond(lock *sync.Mutex, held chan int) {
	<-held
	lock.Lock()
	lock.Lock()
}

func receiver()                { <-jobs }
func sender(own chan int)      { own <- 1 }
func joiner()                  { workers.Wait() }
func listener(on net.Listener) { on.Accept() }

func contend(number int) {
	for {
		func() {
			users.Lock()
			defer users.Unlock()
			index.RLock()
			defer index.RUnlock()
			if number%50 == 0 {
				time.Sleep(time.Millisecond)
			}
		}()
		func() {
			index.Lock()
			defer index.Unlock()
		}()
	}
}

func hang() {
	var one, two sync.WaitGroup
	one.Add(2)
	two.Add(2)
	go checkout(&one)
	go refund(&one)
	a, b := &Account{}, &Account{}
	go a.pay(b, &two)
	go b.pay(a, &two)
	read, configured, waiting := make(chan int), make(chan int), make(chan int)
	go reader(read)
	go writer(read)
	go holder(configured)
	var lock sync.Mutex
	go inCond(sync.NewCond(&lock), &lock, waiting)
	go behindCond(&lock, waiting)
	workers.Add(1)
	for i := 0; i < 3; i++ {
		go queued(configured)
		go receiver()
		go sender(make(chan int))
		go joiner()
	}
	on, _ := net.Listen("tcp", "127.0.0.1:0")
	go listener(on)
	fmt.Println(on.Addr())
}

func main() {
	if len(os.Args) > 1 {
		for i := 0; i < 200; i++ {
			go contend(i)
		}
	} else {
		hang()
	}
	fmt.Println("ready")
	for line := make([]byte, 1); ; fmt.Println("collected") {
		os.Stdin.Read(line)
		runtime.GC()
		runtime.GC()
	}
}
