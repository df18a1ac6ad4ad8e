// app PORT: a server whose paths each hang in one way.
package main

import (
	"encoding/json"
	"net/http"
	"os"
	"sync"
)

var ledger sync.Mutex

func main() {
	ledger.Lock()
	news := make(chan int)
	http.HandleFunc("/lock", func(http.ResponseWriter, *http.Request) { ledger.Lock() })
	http.HandleFunc("/event", func(http.ResponseWriter, *http.Request) { <-news })
	http.HandleFunc("/spin", func(_ http.ResponseWriter, request *http.Request) {
		for request.Method == "GET" {
		}
	})
	http.HandleFunc("/", func(response http.ResponseWriter, _ *http.Request) {
		json.NewEncoder(response).Encode(make([]int, 1000))
	})
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
