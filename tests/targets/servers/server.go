// server PORT: answers every request with a megabyte, but hangs on /hang.
package main

import (
	"bytes"
	"net/http"
	"os"
	"sync"
)

var body = bytes.Repeat([]byte("x"), 1<<20)

var lock sync.Mutex

func hang(http.ResponseWriter, *http.Request) {
	lock.Lock()
}

func main() {
	lock.Lock()
	http.HandleFunc("/hang", hang)
	http.HandleFunc("/", func(response http.ResponseWriter, _ *http.Request) {
		response.Write(body)
	})
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
