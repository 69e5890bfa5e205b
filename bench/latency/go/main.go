// The server of ../server.js in Go, on one thread. Usage: main LOAD BACKEND_PORT. It prints its port.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func step() {
	for end := time.Now().Add(10 * time.Microsecond); time.Now().Before(end); {
	}
}

var idle = make(chan net.Conn, 1024)

func query() {
	var conn net.Conn
	select {
	case conn = <-idle:
	default:
		conn = must(net.Dial("tcp", "127.0.0.1:"+os.Args[2]))
	}
	must(conn.Write([]byte("?")))
	must(conn.Read(make([]byte, 1)))
	idle <- conn
}

func startLoad() {
	count, yields := 8, false
	if os.Args[1] != "8 hogs" {
		count, yields = 10_000, true
	}
	for range count {
		go func() {
			for {
				step()
				if yields {
					runtime.Gosched()
				}
			}
		}()
	}
}

func main() {
	runtime.GOMAXPROCS(1)
	pool := make(chan struct{}, 64)
	var mutex sync.Mutex
	http.HandleFunc("/start", func(http.ResponseWriter, *http.Request) { startLoad() })
	http.HandleFunc("/", func(response http.ResponseWriter, _ *http.Request) {
		query()
		pool <- struct{}{}
		query()
		<-pool
		mutex.Lock()
		mutex.Unlock()
		done := make(chan struct{})
		go func() { query(); close(done) }()
		<-done
		query()
		io.WriteString(response, "ok")
	})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	go http.Serve(listener, nil)
	io.Copy(io.Discard, os.Stdin)
}
