// Spends its time in C, in the vDSO and in a function with no frame. The first two run on another stack.
package main

/*
__attribute__((noinline)) static void in_c(void)
{
	for (int i = 0; i < 500000; i++)
		__asm__ volatile("");
}
*/
import "C"

import (
	"runtime"
	"time"
)

// The first samples of each thread are cut, so the work stays on one thread.
func init() {
	runtime.LockOSThread()
}

//go:noinline
func frameless(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum ^= i
	}
	return sum
}

//go:noinline
func readsClock() {
	for start := time.Now(); time.Since(start) < 200*time.Microsecond; {
	}
}

//go:noinline
func work() {
	C.in_c()
	frameless(300000)
	readsClock()
}

func main() {
	for start := time.Now(); time.Since(start) < time.Second; {
		work()
	}
}
