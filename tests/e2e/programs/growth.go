// Spends its time in its own code and in growing stacks, which the runtime does on another stack.
package main

import "time"

//go:noinline
func descend(depth int) int {
	if depth > 0 {
		return descend(depth-1) + 1
	}
	for i := 0; i < 200000; i++ {
		depth ^= i
	}
	return depth
}

func main() {
	done := make(chan int)
	for end := time.Now().Add(time.Second); time.Now().Before(end); <-done {
		go func() { done <- descend(200) }()
	}
}
