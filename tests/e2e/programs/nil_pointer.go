// Writes through a nil pointer. Under GOTRACEBACK=crash, the runtime then raises SIGABRT twice.
package main

var nowhere *int

//go:noinline
func fault() { *nowhere = 1 }

func main() { fault() }
