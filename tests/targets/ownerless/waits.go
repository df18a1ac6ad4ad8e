// Goroutines that can never wake, goroutines that only look so, and pools. The first argument names
// the scenario.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

func lostReceive() { <-make(chan int) }

func lostSend() {
	results := make(chan int)
	go func() { time.Sleep(time.Millisecond) }()
	results <- 1
}

func lostSelect() {
	a, b := make(chan int), make(chan string)
	select {
	case <-a:
	case b <- "":
	}
}

func lostNil() {
	var nothing chan int
	<-nothing
}

type guarded struct {
	sync.RWMutex
	cond  *sync.Cond
	group sync.WaitGroup
	items map[string]int
}

func lostGroup() {
	g := &guarded{}
	g.group.Add(2)
	go g.group.Done()
	g.group.Wait()
}

func lostCond() {
	g := &guarded{}
	g.cond = sync.NewCond(g)
	g.Lock()
	g.cond.Wait()
}

func lostWriter(g *guarded) { g.Lock() }

// Its channel stays in a slot of the caller's frame that is no longer in use.
func lostAfterTimeout(results chan int) {
	time.Sleep(20 * time.Millisecond)
	results <- 1
}

func giveUp() {
	results := make(chan int)
	go lostAfterTimeout(results)
	select {
	case <-results:
	case <-time.After(time.Millisecond):
	}
	time.Sleep(time.Hour)
}

var global = make(chan int)

func keptByGlobal()              { <-global }
func keptBySleeper(c chan int)   { <-c }
func keptByDefer(c chan int)     { <-c }
func keptByTimer(c chan int)     { <-c }
func keptByWaiter(c chan int)    { <-c }
func keptByContext(c chan int)   { <-c }
func keptByCond(g *guarded)      { g.Lock(); g.cond.Wait() }
func keptInStruct(c chan int)    { <-c }
func keptByFinalizer(c chan int) { <-c }

var finalized *[64]byte

func start(waiter func(chan int)) chan int {
	c := make(chan int)
	go waiter(c)
	return c
}

//go:noinline
func sendLater(box *struct{ a, b, c, d, e chan int }) {
	time.Sleep(time.Hour)
	box.e <- 1
}

func leaks() {
	for _, lost := range []func(){lostReceive, lostReceive, lostSend, lostSelect, lostNil, lostGroup, lostCond, giveUp} {
		go lost()
	}
	read := &guarded{}
	read.RLock()
	go lostWriter(read)

	go keptByGlobal()
	go func() { c := start(keptBySleeper); time.Sleep(time.Hour); close(c) }()
	go func() {
		for i := 0; i < 2; i++ {
			defer close(start(keptByDefer))
		}
		time.Sleep(time.Hour)
	}()
	timed := start(keptByTimer)
	time.AfterFunc(time.Hour, func() { close(timed) })
	go func() { c := start(keptByWaiter); <-global; close(c) }()
	go func() {
		c := start(keptByContext)
		ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
		defer cancel()
		<-ctx.Done()
		close(c)
	}()
	go func() {
		g := &guarded{}
		g.cond = sync.NewCond(g)
		go keptByCond(g)
		time.Sleep(time.Hour)
		g.cond.Signal()
	}()
	go func() { sendLater(&struct{ a, b, c, d, e chan int }{e: start(keptInStruct)}) }()
	last := start(keptByFinalizer)
	finalized = new([64]byte)
	runtime.SetFinalizer(finalized, func(*[64]byte) { close(last) })
	net.Listen("tcp", "127.0.0.1:0")
}

func consume(inbox chan int) {
	select {
	case <-inbox:
	case <-time.After(time.Millisecond):
	}
}

func dispatch(events chan int) {
	inbox := make(chan int, 4)
	go consume(inbox)
	for event := range events {
		inbox <- event
	}
}

func produce(events chan int) {
	for {
		events <- 0
	}
}

func write(g *guarded) { g.Lock() }
func read(g *guarded)  { g.RLock() }

func readerLeft() {
	g := &guarded{}
	g.RLock()
	go write(g)
	for g.TryRLock() {
		g.RUnlock()
	}
	go read(g)
	go read(g)
}

type token struct{ wake chan int }

func awaitToken(c chan int) { <-c }

// The only reference to each sleeper's channel never rests.
func juggle() {
	ring := make([]chan *token, 8)
	for i := range ring {
		ring[i] = make(chan *token, i%2)
	}
	for i := range ring {
		go func(from, to chan *token) {
			for t := range from {
				to <- &token{t.wake}
			}
		}(ring[i], ring[(i+1)%len(ring)])
	}
	for i := 0; i < 3; i++ {
		ring[0] <- &token{start(awaitToken)}
	}
}

type database struct{}

func (database) Open(string) (driver.Conn, error)    { return database{}, nil }
func (database) Prepare(string) (driver.Stmt, error) { return nil, io.EOF }
func (database) Close() error                        { return nil }
func (database) Begin() (driver.Tx, error)           { return database{}, nil }
func (database) Commit() error                       { return nil }
func (database) Rollback() error                     { return nil }

func forget(db *sql.DB) { db.Begin() }

func transact(db *sql.DB, work func()) {
	tx, _ := db.Begin()
	defer tx.Rollback()
	work()
}

func pool(scenario string) {
	sql.Register("test", database{})
	db, _ := sql.Open("test", "")
	db.SetMaxOpenConns(2)
	var both sync.WaitGroup
	both.Add(2)
	for i := 0; i < 2; i++ {
		switch scenario {
		case "sql-leaked":
			forget(db)
			both.Done()
		case "sql-held":
			go transact(db, func() { both.Done(); <-global })
		case "sql-nested":
			go transact(db, func() { both.Done(); both.Wait(); db.Ping() })
		default:
			both.Done()
		}
	}
	both.Wait()
	for i := 0; i < 6; i++ {
		go func() {
			for {
				transact(db, func() { time.Sleep(40 * time.Millisecond) })
			}
		}()
	}
}

var kept [][]*int
var sink *[64]*int

func thrash() {
	for i := 0; i < 4000; i++ {
		part := make([]*int, 1000)
		for k := range part {
			part[k] = new(int)
		}
		kept = append(kept, part)
	}
	go func() {
		for {
			sink = new([64]*int)
			runtime.GC()
		}
	}()
}

func main() {
	switch scenario := os.Args[1]; scenario {
	case "leaks":
		leaks()
	case "pipeline":
		events := make(chan int)
		go produce(events)
		go dispatch(events)
	case "reader-left":
		readerLeft()
	case "juggle":
		juggle()
	case "thrash":
		thrash()
	default:
		pool(scenario)
	}
	fmt.Println("ready")
	if profile := pprof.Lookup("goroutineleak"); profile != nil {
		bufio.NewReader(os.Stdin).ReadString('\n')
		profile.WriteTo(os.Stdout, 2)
		fmt.Println("profiled")
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt)
	<-stop
}
