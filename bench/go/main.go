// The benchmark's channel, select, spawn and context workloads in Go, on its default GOMAXPROCS.
// Usage: go run main.go WORKLOAD OPERATIONS. It prints samples in the harness's JSON.
package main

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

func checkSum(sum, count int) {
	if sum != count*(count-1)/2 {
		panic("wrong sum")
	}
}

func sendEvery(ch chan<- int, first, step, count int) {
	for i := first; i < count; i += step {
		ch <- i
	}
}

func stream(size int) func(int) {
	return func(count int) {
		ch, sum := make(chan int, size), 0
		go sendEvery(ch, 0, 1, count)
		for range count {
			sum += <-ch
		}
		checkSum(sum, count)
	}
}

func pingPong(count int) {
	ping, pong, sum := make(chan int), make(chan int), 0
	go func() {
		for range count / 2 {
			pong <- <-ping
		}
	}()
	for i := range count / 2 {
		ping <- i
		sum += <-pong
	}
	checkSum(sum, count/2)
}

func selectOverFour(count int) {
	var channels [4]chan int
	for id := range channels {
		channels[id] = make(chan int)
		go sendEvery(channels[id], id, 4, count)
	}
	sum := 0
	for range count {
		var value int
		select {
		case value = <-channels[0]:
		case value = <-channels[1]:
		case value = <-channels[2]:
		case value = <-channels[3]:
		}
		sum += value
	}
	checkSum(sum, count)
}

func spawn(count int) {
	var group sync.WaitGroup
	var sum atomic.Int64
	for i := range count {
		group.Add(1)
		go func() {
			sum.Add(int64(i))
			group.Done()
		}()
		if i%100 == 99 {
			group.Wait()
		}
	}
	checkSum(int(sum.Load()), count)
}

func timeout(count int) {
	parent, stop := context.WithCancel(context.Background())
	defer stop()
	for range count {
		_, cancel := context.WithTimeout(parent, time.Minute)
		cancel()
	}
}

func main() {
	run := map[string]func(int){
		"unbuffered": stream(0), "buffered": stream(64), "pingpong": pingPong,
		"select": selectOverFour, "spawn": spawn, "timeout": timeout,
	}[os.Args[1]]
	count, err := strconv.Atoi(os.Args[2])
	if err != nil {
		panic(err)
	}
	run(count)
	var samples []map[string]float64
	for range 2 {
		start := time.Now()
		run(count)
		samples = append(samples, map[string]float64{"value": float64(time.Since(start)) / float64(count)})
	}
	if err := json.NewEncoder(os.Stdout).Encode(samples); err != nil {
		panic(err)
	}
}
