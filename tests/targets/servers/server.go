// server PORT: answers every request with a megabyte.
package main

import (
	"bytes"
	"net/http"
	"os"
)

var body = bytes.Repeat([]byte("x"), 1<<20)

func main() {
	http.HandleFunc("/", func(response http.ResponseWriter, _ *http.Request) {
		response.Write(body)
	})
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
